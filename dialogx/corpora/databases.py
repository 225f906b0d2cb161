"""The chats in dialogx's own database, or in Rasa's SQL tracker store."""

import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Chat, Transcript
from dialogx.corpora import trackers
from dialogx.corpora.blame import blamed_on
from dialogx.corpora.rasa_events import KEY_PREFIX, TYPE_NAMES, Event
from dialogx.db.imports import MirroredChat
from dialogx.db.source import SourceDatabase

_SQLITE_START = b"SQLite format 3\0"


def is_database(source: str | Path) -> bool:
    if "://" in str(source):
        return True
    try:
        if not Path(source).is_file():  # what is read from a pipe is gone
            return False
        with Path(source).open("rb") as file:
            return file.read(len(_SQLITE_START)) == _SQLITE_START
    except OSError:
        return False  # reading it as a file reports this


def chats_in(source: str | Path) -> Iterator[tuple[str, Chat]]:
    """Where both share a database, Rasa's events add only the senders that dialogx lacks."""
    with closing(SourceDatabase(source)) as database:
        if not (database.has_history or database.has_events):
            raise DialogxError(
                f"{database.name} has neither dialogx's tables nor Rasa's table `events`. Name "
                "the database of one of them."
            )
        if database.has_history:
            yield from _own(database)
        if database.has_events:
            yield from _rasa(database)


def _own(database: SourceDatabase) -> Iterator[tuple[str, Chat]]:
    for name, turns in database.conversations():
        messages = [message for _, message in turns]
        keyed = {key: message for key, message in turns if key}
        # With their keys, a copy of the plug-in's turns is still known to the plug-in.
        mirrored = len(keyed) == len(turns) and any(key.startswith(KEY_PREFIX) for key in keyed)
        chat = MirroredChat(name, messages, Transcript(keyed)) if mirrored else Chat(name, messages)
        yield f"{database.name}, conversation {name!r}", chat


def _rasa(database: SourceDatabase) -> Iterator[tuple[str, Chat]]:
    for sender, rows in database.senders(TYPE_NAMES):
        events: list[Event] = []
        for row_id, data in rows:
            with blamed_on(f"{database.name}, event {row_id}"):
                events.extend(trackers.read_event(json.loads(data)))
        if erased := database.erased_until(sender):
            events = [event for event in events if event.timestamp > erased.timestamp()]
        yield from trackers.chat_of(f"{database.name}, event {rows[0][0]}", sender, events)
