"""Rasa's trackers and events, as it writes them in JSON, as chats."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.rasa_names import conversation_of
from dialogx.core.times import parse_time
from dialogx.core.turns import Chat, check_conversation
from dialogx.corpora.blame import blamed_on
from dialogx.corpora.formats import lower_keys
from dialogx.corpora.rasa_events import METADATA, TYPE_NAMES, Event, transcript
from dialogx.db.imports import MirroredChat

log = logging.getLogger("dialogx")


def gathered(records: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """A chat for each tracker, and for each sender's loose events. Other records pass as is."""
    loose: dict[str, tuple[str, list[Event]]] = {}
    for place, record in records:
        fields = lower_keys(record) if isinstance(record, dict) else {}
        if "messages" in fields or not fields.keys() & {"event", "events"}:
            yield place, record
        elif "event" in fields:
            with blamed_on(place):
                loose.setdefault(_sender(fields), (place, []))[1].extend(read_event(fields))
        else:
            yield from _tracker(place, fields)
    for sender, (place, events) in loose.items():
        yield from chat_of(place, sender, events)


def read_event(raw: Any) -> Iterator[Event]:
    """Nothing, unless it has a bearing on the turns."""
    raw = lower_keys(raw)
    kind = raw["event"].strip().lower()
    if kind not in TYPE_NAMES:
        return
    text = raw["text"] if kind == "user" else raw.get("text")
    data, metadata = dict(raw.get("data") or {}), dict(raw.get("metadata") or {})
    if not isinstance(metadata.get(METADATA, {}).get("key", ""), str):
        raise TypeError("its key is not a string")
    yield Event(kind, _timestamp(raw.get("timestamp")), text, data, metadata)


def chat_of(place: str, sender: str, events: list[Event]) -> Iterator[tuple[str, Chat]]:
    """Nothing, if the plug-in would have no turn of this sender's to recall."""
    if conversation_of(sender) is None:
        log.warning(
            "%s: The sender %r was left out, since strangers share that id. To read it anyway, "
            "give it another sender_id.",
            *(place, sender),
        )
        return
    with blamed_on(place):
        whole = transcript(events)
    rewound, restarted = set(whole.rewound), whole.restarted
    standing = [
        message
        for key, message in whole.messages.items()
        if key not in rewound and not (restarted and message.time and message.time <= restarted)
    ]
    if standing:
        yield place, MirroredChat(sender, standing, whole)


def _tracker(place: str, fields: dict[str, Any]) -> Iterator[tuple[str, Chat]]:
    with blamed_on(place):
        sender = _sender(fields)
        if not isinstance(fields["events"], list):
            raise DialogxError("This tracker has no events. Fetch it with ?include_events=ALL.")
    events: list[Event] = []
    for number, raw in enumerate(fields["events"], 1):
        with blamed_on(f"{place}, event {number}"):
            events.extend(read_event(raw))
    yield from chat_of(place, sender, events)


def _sender(fields: dict[str, Any]) -> str:
    sender = fields.get("sender_id")
    if sender is None:
        raise DialogxError('These events belong to nobody. Add a "sender_id".')
    return check_conversation(str(sender) if type(sender) is int else sender)


def _timestamp(value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(r"\s*\d+(\.\d+)?\s*", value):
        value = float(value)
    if (time := parse_time(value)) is None:
        raise DialogxError(
            'The event has no "timestamp", by which a turn is known again. Add one, in seconds.'
        )
    # A turn's key has the number just as Rasa wrote it.
    as_written = isinstance(value, float) and abs(value - time.timestamp()) < 1
    return value if as_written else time.timestamp()
