"""OpenAI's chat completions, with memory: `user` names the conversation."""

import time
import uuid
from collections.abc import AsyncIterator
from typing import Any, Literal

import xxhash
from fastapi import APIRouter, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field

from dialogx.agent.agent import Agent
from dialogx.agent.stream import Stream
from dialogx.core.errors import DialogxError
from dialogx.core.turns import Message, Reply, Transcript, check_message, to_json
from dialogx.db.audit import Audit
from dialogx.db.erasure import was_erased
from dialogx.db.lookups import latest_user_key, unseen
from dialogx.db.mirror import record
from dialogx.server.api import RequestKey
from dialogx.server.responses import event_stream, json_response
from dialogx.server.workers import Workers

MODEL = "dialogx"
MAX_MESSAGES = 10_000


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart]

    @property
    def text(self) -> str:
        parts = self.content
        return parts if isinstance(parts, str) else "\n".join(part.text for part in parts)


class Completion(BaseModel):
    """Other fields that OpenAI's API has, such as `model` and `top_p`, have no effect."""

    messages: list[ChatMessage] = Field(max_length=MAX_MESSAGES)
    user: str | None = Field(None, description="Without it, nothing is stored or remembered.")
    stream: bool | None = False
    temperature: float | None = None
    seed: int | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    n: Literal[1] | None = 1
    tools: list[Any] | None = Field(None, max_length=0)
    settings: dict[str, Any] = {}


def completion_routes(agent: Agent, workers: Workers) -> APIRouter:
    router = APIRouter(prefix="/v1")

    @router.get("/models")
    async def models() -> dict[str, Any]:
        model = {"id": MODEL, "object": "model", "created": 0, "owned_by": MODEL}
        return {"object": "list", "data": [model | {"fingerprint": agent.manifest.fingerprint}]}

    @router.post("/chat/completions")
    async def complete(
        body: Completion, request: Request, idempotency_key: RequestKey = None
    ) -> Response:
        """The answer also has `dialogx`: the stored reply, with the turns that it used."""
        settings = _settings(agent, body)
        about = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": MODEL}

        def begin() -> Stream:
            return _begin(agent, body, idempotency_key, settings)

        def render(item: Any) -> str:
            choice: dict[str, Any] = {"index": 0, "delta": {}, "finish_reason": None}
            chunk = about | {"object": "chat.completion.chunk", "choices": [choice]}
            if isinstance(item, Reply):
                choice["finish_reason"] = _finish_reason(item)
                return to_json(chunk | {"dialogx": item})
            choice["delta"] = {"content": item} if isinstance(item, str) else {"role": "assistant"}
            return to_json(chunk)

        if body.stream:
            return event_stream(_then_done(await workers.stream(request, begin, render)))
        reply = await workers.reply(request, begin)
        message = {"role": "assistant", "content": reply.text}
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
        return json_response(
            about | {"object": "chat.completion", "choices": [choice], "dialogx": reply}
        )

    return router


def _settings(agent: Agent, body: Completion) -> dict[str, Any]:
    longest = body.max_tokens if body.max_completion_tokens is None else body.max_completion_tokens
    system = [each.text for each in body.messages if each.role in ("system", "developer")]
    given = {
        "persona": "\n".join(system).strip() or None,
        "temperature": body.temperature,
        "seed": body.seed,
        # Clients ask for thousands to mean "no limit", which would leave the prompt no room.
        "max_tokens": longest and min(longest, agent.manifest.decoder.window // 4),
    }
    settings = {name: value for name, value in given.items() if value is not None} | body.settings
    agent.settings.override(settings)
    return settings


def _begin(agent: Agent, body: Completion, key: str | None, settings: dict[str, Any]) -> Stream:
    said = [each for each in body.messages if each.role in ("user", "assistant")]
    if not said or said[-1].role != "user":
        raise DialogxError("The last message must be the user's. Add the one to answer.")
    history = [
        check_message(Message(role=m.role, text=m.text)) for m in said[:-1] if m.text.strip()
    ]
    message, name = check_message(Message(role="user", text=said[-1].text)), body.user
    if name is None:
        return agent.complete([*history, message], **settings)
    agent.prepare(**settings)  # before anything is stored
    stored = Audit(agent.database).find(name) if agent.length(name) else None
    # The client's copy of what has been erased must not come back.
    if history and not (was_erased(agent.database, name) or (stored and stored.pruned_at)):
        missing = unseen(agent.database, stored, history) if stored else history
        before = stored.turns if stored else 0  # so that two tries at once agree on the keys
        new = {f"sent:{before}:{at}:{_digest([m])}": m for at, m in enumerate(missing)}
        record(agent.database, name, Transcript(new))
    if key is None and history:  # the same history and message twice running are a retry
        request = f"openai:{_digest([*history, message])}:"
        latest = stored and latest_user_key(agent.database, stored)
        key = latest if latest and latest.startswith(request) else request + uuid.uuid4().hex
    return agent.stream(name, message.text, key, **settings)


def _digest(messages: list[Message]) -> str:
    return xxhash.xxh3_64_hexdigest(to_json([[m.role, m.text] for m in messages]).encode())


def _finish_reason(reply: Reply) -> str:
    return "length" if reply.ending == "length" else "stop"


async def _then_done(events: AsyncIterator[str]) -> AsyncIterator[str]:
    async for event in events:
        yield event
    yield "[DONE]"
