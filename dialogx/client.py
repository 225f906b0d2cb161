"""A client of `dialogx serve`, with the calls of `Agent` that the Rasa components need."""

import json
import os
from collections.abc import Sequence
from typing import Any

import urllib3

from dialogx.agent.stream import Stream
from dialogx.core.errors import (
    ConflictError,
    DialogxError,
    NotFoundError,
    UnavailableError,
    first_line,
)
from dialogx.core.slots import Value
from dialogx.core.turns import Hit, Message, Reply, Transcript, hit_from_json, to_json

_TIMEOUT = urllib3.Timeout(connect=5, read=60)
_ERRORS = {404: NotFoundError, 409: ConflictError, 429: UnavailableError}
_BODY_CHARS = 250_000  # of text in one request: under the server's limit however it is escaped
_NOTES = 200  # in one request


class Client:
    """`token` defaults to DIALOGX_TOKEN."""

    def __init__(self, url: str, token: str | None = None) -> None:
        token = str(token or os.environ.get("DIALOGX_TOKEN") or "")
        if not token:
            raise DialogxError(f"There is no token for {url}. Set DIALOGX_TOKEN as on the server.")
        if not str(url).startswith(("http://", "https://")):
            raise DialogxError(f"{url!r} is not a server's URL. Write it like http://host:8000.")
        self._url = url.rstrip("/")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # Every call is safe to repeat, so a dropped connection gets a second try.
        retries = urllib3.Retry(
            1, redirect=0, allowed_methods=None, respect_retry_after_header=False
        )
        self._pool = urllib3.PoolManager(1, headers, maxsize=16, timeout=_TIMEOUT, retries=retries)

    def check(self) -> None:
        self._call("GET", "/v1/models")

    def stream(self, conversation: str, text: str, key: str, **settings: Any) -> Stream:
        """The reply arrives as one piece."""
        body = {"conversation": conversation, "text": text, "key": key, "settings": settings}
        return Stream.of(_reply(self._call("POST", "/v1/messages", body)))

    def complete(self, messages: Sequence[Message], **settings: Any) -> Stream:
        chat = [{"role": each.role, "content": each.text} for each in messages]
        answer = self._call(
            "POST", "/v1/chat/completions", {"messages": chat, "settings": settings}
        )
        return Stream.of(_reply(answer["dialogx"]))

    def recall(self, conversation: str, query: str, k: int = 5) -> list[Hit]:
        body = {"conversation": conversation, "query": query, "k": k}
        return list(map(hit_from_json, self._call("POST", "/v1/recall", body)))

    def slots(self, conversation: str) -> dict[str, Value]:
        return _values(self._call("POST", "/v1/slots", {"conversation": conversation}))

    def record(self, conversation: str, transcript: Transcript) -> bool:
        """A long history goes in several requests, with its rewinds after the turns."""

        def send(part: dict[str, Any]) -> bool:
            body = {"conversation": conversation, "follows": transcript.follows} | part
            return bool(self._call("POST", "/v1/transcripts", body)["stored"])

        turns: list[dict[str, Any]] = []
        size = 0
        for key, message in transcript.messages.items():
            size += len(message.text) + 100
            if size > _BODY_CHARS and turns:
                if not send({"turns": turns}):
                    return False
                turns, size = [], len(message.text)
            turns.append(
                {"key": key, "role": message.role, "text": message.text, "time": message.time}
            )
        last = {"turns": turns, "rewound": transcript.rewound, "restarted": transcript.restarted}
        notes = [note._asdict() for note in transcript.notes]
        pages = [{"notes": notes[at : at + _NOTES]} for at in range(0, len(notes), _NOTES)]
        return send(last) and all(send({"turns": []} | page) for page in pages)

    def _call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        try:
            response = self._pool.request(method, self._url + path, body=body and to_json(body))
        except urllib3.exceptions.HTTPError as error:
            raise UnavailableError(
                f"The dialogx server at {self._url} cannot be reached: "
                f"{first_line(getattr(error, 'reason', error))}. Check the URL, and that "
                "`dialogx serve` is running."
            ) from error
        kind = UnavailableError if response.status >= 500 else _ERRORS.get(response.status)
        try:
            answer = json.loads(response.data)
            if response.status == 200:
                return answer
            raise (kind or DialogxError)(f"{self._url}: {answer['error']['message']}")
        except (ValueError, KeyError, TypeError):
            raise UnavailableError(
                f"{self._url} answered with status {response.status}, and not as dialogx does. "
                "Check the URL."
            ) from None


def _reply(raw: Any) -> Reply:
    context, slots = list(map(hit_from_json, raw["context"])), _values(raw.get("slots", {}))
    return Reply(**raw | {"context": context, "slots": slots})


def _values(raw: Any) -> dict[str, Value]:
    return {slot: Value(**each) for slot, each in raw.items()}
