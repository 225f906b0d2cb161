"""The relevance log as JSON and CSV."""

from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from fastapi.responses import Response, StreamingResponse

from dialogx.db.audit import LARGEST_ID, LARGEST_POSITION, Audit, Filter
from dialogx.report.scores import score_lines
from dialogx.server.responses import json_response

Limit = Annotated[int, Query(ge=1, le=1000)]
After = Annotated[int, Query(ge=0, le=LARGEST_ID, description="The last `id` of the page before.")]
Position = Annotated[int, Query(ge=1, le=LARGEST_POSITION)]


Which = Annotated[Filter, Depends(Filter.parse)]


def audit_routes(audit: Audit) -> APIRouter:
    router = APIRouter(prefix="/v1/audit")

    @router.get("/conversations")
    def conversations(after: After = 0, limit: Limit = 100) -> Response:
        return json_response(list(islice(audit.conversations(after), limit)))

    @router.get("/turns")
    def turns(conversation: str, first: Position = 1, limit: Limit = 1000) -> Response:
        """A transcript, from the position `first` on."""
        return json_response(list(islice(audit.transcript(conversation, first), limit)))

    @router.get("/replies")
    def replies(which: Which, limit: Limit = 20) -> Response:
        """The latest first. For the next page, give the last one's id as `before`."""
        return json_response(list(islice(audit.replies(which), limit)))

    @router.get("/replies/{reply_id}")
    def why(reply_id: int) -> Response:
        """The exact prompt, and each candidate's score by part."""
        return json_response(audit.why(reply_id))

    @router.get("/scores")
    def scores(which: Which, format: Literal["csv", "jsonl"] = "csv") -> Response:
        """Every logged score, streamed."""
        kind = "text/csv" if format == "csv" else "application/jsonl"
        return StreamingResponse(score_lines(audit, which, format == "csv"), media_type=kind)

    return router
