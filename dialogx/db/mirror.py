"""Taking in turns that another system holds, each exactly once. Needs no model."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from dialogx.core.errors import NotFoundError
from dialogx.core.turns import Transcript, check_conversation, check_key, check_message, check_note
from dialogx.db.conversations import (
    Conversation,
    append_turns,
    find_conversation,
    lock_conversation,
)
from dialogx.db.database import Database
from dialogx.db.erasure import erased_until
from dialogx.db.schema import conversations, turns
from dialogx.db.slots import put_notes, refresh

_KEYS_AT_ONCE = 500
_KNOWN = sa.select(turns.c.key, turns.c.position, turns.c.hidden).where(
    turns.c.conversation_id == sa.bindparam("id"),
    turns.c.key.in_(sa.bindparam("keys", expanding=True)),
)


def record(database: Database, name: str, transcript: Transcript) -> bool:
    """Store what is new. False, with nothing stored, if the turn that it follows is missing."""
    with database.write() as connection:
        return record_in(connection, name, transcript)


def record_in(connection: Connection, name: str, transcript: Transcript) -> bool:
    check_conversation(name)
    until = erased_until(connection, name)
    messages = {
        key: check_message(message)
        for key, message in transcript.messages.items()
        if not (until and message.time and message.time <= until)
    }
    follows = [transcript.follows] if transcript.follows else []
    try:
        if messages and not follows:
            stored = lock_conversation(connection, name)
        else:
            stored = find_conversation(connection, name, lock=True)
    except NotFoundError:
        return not follows
    known = _known(connection, stored, [*follows, *messages])
    if not known.keys() >= set(follows):
        return False
    if new := [item for item in messages.items() if item[0] not in known]:
        stored = append_turns(connection, name, new)
    for keys in _chunks(transcript.rewound):
        _hide(connection, stored, turns.c.key.in_(keys), "rewound")
    if transcript.restarted:
        _hide(connection, stored, turns.c.time <= transcript.restarted, "restart")
    notes = [note for note in transcript.notes if note.key]
    noted = _known(connection, stored, list({str(check_key(note.key)) for note in notes}))
    put_notes(connection, stored.id, map(check_note, notes), noted)
    return True


def _known(connection: Connection, stored: Conversation, keys: Sequence[str]) -> dict[str, Any]:
    pages = (connection.execute(_KNOWN, {"id": stored.id, "keys": page}) for page in _chunks(keys))
    return {row.key: row for page in pages for row in page}


def _hide(connection: Connection, stored: Conversation, which: Any, why: str) -> None:
    hiding = turns.update().where(turns.c.conversation_id == stored.id, turns.c.hidden.is_(None))
    if connection.execute(hiding.where(which).values(hidden=why, hidden_at=stored.turns)).rowcount:
        revised = conversations.update().values(revision=conversations.c.revision + 1)
        connection.execute(revised.where(conversations.c.id == stored.id))
        refresh(connection, [stored.id])


def _chunks(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return (keys[at : at + _KEYS_AT_ONCE] for at in range(0, len(keys), _KEYS_AT_ONCE))
