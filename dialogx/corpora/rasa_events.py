"""Rasa's events as turns, for the plug-in and for imports alike. Needs no Rasa.

An event is one of Rasa's objects, or an `Event`, which has the same attributes.
"""

import json
import logging
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any, NamedTuple

import xxhash

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Message, Transcript, check_message

METADATA = "dialogx"  # our entry in a generated reply's metadata
KEY_PREFIX = "rasa:"
_REVERTS_TO = {"rewind": "user", "undo": "action"}
_BEGINNINGS = ("restart", "session_started")
TYPE_NAMES = ("user", "bot", "action", *_REVERTS_TO, *_BEGINNINGS)  # no other event matters

log = logging.getLogger("dialogx")


class Event(NamedTuple):
    type_name: str
    timestamp: float
    text: str | None
    data: dict[str, Any]
    metadata: dict[str, Any]


def as_turn(event: Any) -> tuple[str, Message] | None:
    """Its key and its message, if someone said something."""
    kind = event.type_name if event else None
    if kind == "user" and not event.metadata.get("is_external"):
        role, text, key = "user", event.text, None
    elif kind == "bot":
        role, text = "assistant", event.text or _describe(event.data)
        key = event.metadata.get(METADATA, {}).get("key")
    else:
        return None
    if not str(text or "").strip():
        return None
    try:
        message = check_message(Message(role=role, text=str(text), time=_time(event)))
    except DialogxError as error:
        log.warning("A turn was left out of the history. %s", error)
        return None
    digest = xxhash.xxh32_hexdigest(f"{role}{message.text}".encode())
    return key or f"{KEY_PREFIX}{event.timestamp:.6f}:{digest}", message


def transcript(events: Sequence[Any], start: int = 0) -> Transcript:
    """What the events from `start` on add to those before them."""
    new = events[start:]
    before = (as_turn(events[at]) for at in reversed(range(start)))
    restarts = [_time(event) for event in new if event.type_name == "restart"]
    reverts = any(event.type_name in _REVERTS_TO for event in new)
    return Transcript(
        messages=dict(filter(None, map(as_turn, new))),
        follows=next((turn[0] for turn in before if turn), None),
        rewound=[turn[0] for turn in map(as_turn, _undone(events)) if turn] if reverts else [],
        restarted=max(restarts, default=None),
    )


def _undone(events: Sequence[Any]) -> list[Any]:
    """`applied_events` will not do: it also drops the answers that a form accepted."""
    standing: list[Any] = []
    undone: list[Any] = []
    for event in events:
        if event.type_name in _BEGINNINGS:
            standing = []
        elif last := _REVERTS_TO.get(event.type_name):
            while standing:
                undone.append(standing.pop())
                if undone[-1].type_name == last:
                    break
        else:
            standing.append(event)
    return undone


def _describe(data: dict[str, Any]) -> str:
    """A bot message of only an image, buttons or a custom payload."""
    parts = {name: value for name, value in data.items() if value}
    return json.dumps(parts, ensure_ascii=False, sort_keys=True) if parts else ""


def _time(event: Any) -> datetime:
    return datetime.fromtimestamp(event.timestamp, timezone.utc)
