"""The routes that mirror `Agent`. Ids go in the body: any text may be one, and URLs get logged."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, BackgroundTasks, Header, Request
from fastapi.responses import Response
from pydantic import BaseModel, ConfigDict, Field

from dialogx.agent.agent import Agent
from dialogx.core.errors import DialogxError
from dialogx.core.slots import Note, Value
from dialogx.core.times import parse_time, time_ago
from dialogx.core.turns import Hit, Message, Reply, Transcript, check_key, to_json
from dialogx.db.erasure import erase
from dialogx.db.mirror import record
from dialogx.server.responses import event_stream, json_response
from dialogx.server.workers import Workers

RequestKey = Annotated[str | None, Header(description="Makes a retry safe, as `key` does.")]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")
    conversation: str


class Asking(_Body):
    text: str
    settings: dict[str, Any] = {}


class NewMessage(Asking):
    key: str | None = None
    stream: bool = False


class NewTurn(_Body):
    text: str
    role: str = "user"
    name: str | None = None
    key: str | None = None


class Recalling(_Body):
    query: str
    k: int = Field(5, ge=1, le=1000)


class KeyedTurn(BaseModel):
    key: str
    role: str
    text: str
    time: datetime


class SlotNote(BaseModel):
    key: str
    slot: str
    event: Literal["entity", "set", "spent"]
    value: Any = None
    confidence: float = Field(1, ge=0, le=1)


class Mirroring(_Body):
    turns: list[KeyedTurn]
    follows: str | None = None
    rewound: list[str] = []
    restarted: datetime | None = None
    notes: list[SlotNote] = []


class Forgetting(BaseModel):
    model_config = ConfigDict(extra="forbid")
    conversation: str | None = None
    older_than: str | None = Field(None, examples=["90d"])
    dry_run: bool = False


def api_routes(agent: Agent, workers: Workers) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.post("/messages", response_model=Reply)
    async def reply(
        body: NewMessage, request: Request, idempotency_key: RequestKey = None
    ) -> Response:
        """Store and answer a message. A stream's events hold `context`, `piece`, then `reply`."""
        agent.settings.override(body.settings)
        key = idempotency_key if body.key is None else body.key

        def begin() -> Any:
            return agent.stream(body.conversation, body.text, key, **body.settings)

        if body.stream:
            return event_stream(await workers.stream(request, begin, _event))
        return json_response(await workers.reply(request, begin))

    @router.post("/turns")
    def add(body: NewTurn, idempotency_key: RequestKey = None) -> dict[str, int]:
        """Store a turn without replying."""
        key = idempotency_key if body.key is None else body.key
        return {"position": agent.add(body.conversation, body.text, body.role, body.name, key)}

    @router.post("/recall", response_model=list[Hit])
    def recall(body: Recalling) -> Response:
        """The stored turns most relevant to a query, best first."""
        return json_response(agent.recall(body.conversation, body.query, body.k))

    @router.post("/context")
    def context(body: Asking) -> Response:
        """What a reply to `text` would see, as chat `messages` for your model. Stores nothing."""
        agent.settings.override(body.settings)
        hits = agent.context(body.conversation, body.text, **body.settings)
        messages = [{"role": hit.role, "content": hit.excerpt} for hit in hits]
        return json_response({"messages": messages, "context": hits})

    @router.post("/state")
    def state(body: _Body) -> Response:
        """Slot name -> value."""
        return json_response(agent.state(body.conversation))

    @router.post("/slots", response_model=dict[str, Value])
    def slots(body: _Body) -> Response:
        """The state, with each value's confidence and the turn that it came from."""
        return json_response(agent.slots(body.conversation))

    @router.post("/forget")
    def forget(body: Forgetting) -> dict[str, Any]:
        """Erase a conversation, or all turns older than an age."""
        before = None if body.older_than is None else time_ago(body.older_than)
        erased = erase(agent.database, body.conversation, before, body.dry_run)
        return erased._asdict() | {"dry_run": body.dry_run}

    @router.post("/transcripts")
    def mirror(body: Mirroring, afterwards: BackgroundTasks) -> dict[str, bool]:
        """For the Rasa tracker store: store the turns whose keys are new."""
        messages = {
            str(check_key(t.key)): Message(role=t.role, text=t.text, time=parse_time(t.time))
            for t in body.turns
        }
        notes = [Note(**note.model_dump()) for note in body.notes]
        turns = Transcript(messages, body.follows, body.rewound, parse_time(body.restarted), notes)
        afterwards.add_task(track, body.conversation)
        return {"stored": record(agent.database, body.conversation, turns)}

    def track(conversation: str) -> None:
        with suppress(DialogxError):  # whoever next needs the state tries again, and is told
            agent.track(conversation)

    return router


def _event(item: Reply | str | list[Hit]) -> str:
    name = "reply" if isinstance(item, Reply) else "piece" if isinstance(item, str) else "context"
    return to_json({name: item})
