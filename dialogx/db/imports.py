"""Storing imported chats in one transaction, those from Rasa as the plug-in would store them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from dialogx.core.errors import ConflictError, NotFoundError
from dialogx.core.turns import Chat, Transcript
from dialogx.db.conversations import append_turns, find_conversation, lock_conversation
from dialogx.db.database import Database
from dialogx.db.mirror import record_in
from dialogx.db.schema import turns

_FIRST = (
    sa.select(turns.c.position, turns.c.role, turns.c.text)
    .where(turns.c.conversation_id == sa.bindparam("id"), turns.c.position <= sa.bindparam("count"))
    .order_by(turns.c.position)
)


@dataclass(frozen=True)
class MirroredChat(Chat):
    """`messages` are the turns that stand. `transcript` has every turn, under the plug-in's key."""

    transcript: Transcript


def store_chats(database: Database, chats: Iterable[Chat]) -> dict[str, int]:
    """Store all of the chats or none. Returns how many turns each conversation gained."""
    added: Counter[str] = Counter()
    with database.write() as connection:
        for chat in chats:
            if not isinstance(chat, MirroredChat):
                added[chat.id] += _extend(connection, chat)
                continue
            before = _turns(connection, chat.id)
            record_in(connection, chat.id, chat.transcript)
            if after := _turns(connection, chat.id):  # or all of it was erased here, and stays so
                added[chat.id] += after - before
    return dict(added)


def _extend(connection: Connection, chat: Chat) -> int:
    """What is stored already is skipped, so an import can be repeated, or a chat extended."""
    stored = lock_conversation(connection, chat.id)
    given = {"id": stored.id, "count": len(chat.messages)}
    for position, role, text in connection.execute(_FIRST, given).all():
        new = chat.messages[position - 1]
        if (role, text) != (new.role, new.text):
            raise ConflictError(
                f"The conversation {chat.id!r} already has another turn {position}, so nothing "
                "was imported. Give this chat another id, or import it whole."
            )
    if unseen := chat.messages[stored.turns :]:
        append_turns(connection, chat.id, [(None, each) for each in unseen])
    return len(unseen)


def _turns(connection: Connection, name: str) -> int:
    try:
        return find_conversation(connection, name, lock=True).turns
    except NotFoundError:
        return 0
