"""Rasa's events as turns."""

import json
import logging
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import xxhash
from rasa.shared.core.events import (
    ActionExecuted,
    ActionReverted,
    BotUttered,
    Restarted,
    SessionStarted,
    UserUtteranceReverted,
    UserUttered,
)

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Message, Transcript, check_message

METADATA = "dialogx"  # our entry in a generated reply's metadata

log = logging.getLogger("dialogx")


def mark_stored(events: Sequence[Any]) -> None:
    """Note that Rasa's store holds all of these. Trackers that are copied share their events."""
    if events:
        events[-1].dialogx_stored = id(events[-1])  # a deep copy is a new event, and unmarked


def first_new(events: Sequence[Any]) -> int:
    for back, event in enumerate(reversed(events)):
        if getattr(event, "dialogx_stored", None) == id(event):
            return len(events) - back
    return 0


def as_turn(event: Any) -> tuple[str, Message] | None:
    """Its key and its message, if someone said something."""
    if isinstance(event, UserUttered) and not event.metadata.get("is_external"):
        role, text, key = "user", event.text, None
    elif isinstance(event, BotUttered):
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
    return key or f"rasa:{event.timestamp:.6f}:{digest}", message


def transcript(events: Sequence[Any], start: int = 0) -> Transcript:
    """What the events from `start` on add to those before them."""
    new = events[start:]
    before = (as_turn(events[at]) for at in reversed(range(start)))
    restarts = [_time(event) for event in new if isinstance(event, Restarted)]
    reverts = any(isinstance(event, UserUtteranceReverted | ActionReverted) for event in new)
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
        if isinstance(event, Restarted | SessionStarted):
            standing = []
        elif isinstance(event, UserUtteranceReverted | ActionReverted):
            last = UserUttered if isinstance(event, UserUtteranceReverted) else ActionExecuted
            while standing:
                undone.append(standing.pop())
                if isinstance(undone[-1], last):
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
