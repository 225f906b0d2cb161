"""JSON, event streams, and errors in the shape that OpenAI's clients read."""

from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

from fastapi.responses import Response, StreamingResponse

from dialogx.core.errors import ConflictError, DialogxError, NotFoundError, UnavailableError
from dialogx.core.turns import to_json


class BusyError(DialogxError):
    """The queue is full."""


_STATUS = {NotFoundError: 404, ConflictError: 409, BusyError: 429, UnavailableError: 503}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def json_response(value: Any) -> Response:
    return Response(to_json(value), media_type="application/json")


def event_stream(events: AsyncIterator[str]) -> Response:
    """Each event is one line of JSON, so no text can start another."""
    lines = (f"data: {event}\n\n" async for event in events)
    return StreamingResponse(
        lines, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )


def status_of(error: DialogxError) -> int:
    return _STATUS.get(type(error), 400)


def error_json(status: int, message: str) -> str:
    return to_json({"error": {"message": message, "type": HTTPStatus(status).name.lower()}})


def error_response(status: int, message: str) -> Response:
    return Response(error_json(status, message), status, _HEADERS.get(status), "application/json")
