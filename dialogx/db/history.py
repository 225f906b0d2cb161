"""The history store: every turn, in order, and the log of each reply."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from dialogx.core.errors import DialogxError, NotFoundError
from dialogx.core.turns import Chat, Message, check_conversation
from dialogx.db.caches import Cached, put_vectors
from dialogx.db.database import Database
from dialogx.db.schema import conversations, replies, scores, turns

_c = conversations.c

_FIND = sa.select(_c.id, _c.created, _c.turns).where(_c.name == sa.bindparam("name"))
# One statement creates or extends a conversation, and locks its row until the transaction ends.
_EXTEND = (
    sa.text(
        f"INSERT INTO {conversations.name} (name, turns, created) VALUES (:name, :count, :now) "
        f"ON CONFLICT (name) DO UPDATE SET turns = {conversations.name}.turns + :count"
    )
    .bindparams(sa.bindparam("name", type_=_c.name.type))
    .bindparams(sa.bindparam("now", type_=_c.created.type))
)
_STATE = (
    sa.select(turns.c.state)
    .where(turns.c.conversation_id == sa.bindparam("id"), turns.c.state.isnot(None))
    .order_by(turns.c.position.desc())
    .limit(1)
)


class Conversation(NamedTuple):
    """`id` and `created` tell it from an erased conversation of the same name."""

    id: int
    created: datetime
    turns: int


@dataclass(frozen=True)
class ReplyLog:
    """Why a reply was given. Each of `scores` is a row of that table."""

    message_position: int
    model: str
    ending: str
    settings: dict[str, Any]
    timings_ms: dict[str, float]
    prompt: str
    scores: list[dict[str, Any]]


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, name: str) -> Conversation:
        with self._database.read() as connection:
            return find_conversation(connection, name)

    def append(self, name: str, message: Message, vector: Cached | None) -> Conversation:
        """Store a turn. Its position is the `turns` of the conversation that is returned."""
        with self._database.write() as connection:
            return _append(connection, name, [message], vector)

    def append_reply(
        self, name: str, asked_in: Conversation, text: str, vector: Cached | None, log: ReplyLog
    ) -> tuple[int, int]:
        """Store a reply and its log together. Returns the reply's id and its position."""
        with self._database.write() as connection:
            stored = _append(connection, name, [Message(role="assistant", text=text)], vector)
            if stored[:2] != asked_in[:2]:  # the log quotes the erased turns
                raise DialogxError(
                    f"The conversation {name!r} was erased during the reply, so the reply was "
                    "not stored. Send the message again to start afresh."
                )
            row = {key: value for key, value in vars(log).items() if key != "scores"}
            row |= {"conversation_id": stored.id, "position": stored.turns}
            inserted: Any = connection.execute(replies.insert(), row)
            (reply_id,) = inserted.inserted_primary_key
            if log.scores:
                connection.execute(
                    scores.insert(), [s | {"reply_id": reply_id} for s in log.scores]
                )
            return reply_id, stored.turns

    def state(self, conversation: Conversation) -> dict[str, Any]:
        with self._database.read() as connection:
            return connection.execute(_STATE, {"id": conversation.id}).scalar() or {}

    def import_chats(self, chats: Iterable[Chat]) -> dict[str, int]:
        """Store all of the chats or none. Returns how many turns each conversation gained.

        What is stored already is skipped, so an import can be repeated, or a chat extended.
        """
        added: dict[str, int] = {}
        with self._database.write() as connection:
            for chat in chats:
                stored = _extend(connection, chat.id, 0)
                query = sa.select(turns.c.role, turns.c.text).filter_by(conversation_id=stored.id)
                known = connection.execute(query.order_by(turns.c.position)).all()
                for position, (row, new) in enumerate(zip(known, chat.messages, strict=False), 1):
                    if tuple(row) != (new.role, new.text):
                        raise DialogxError(
                            f"The conversation {chat.id!r} already has another turn {position}, so "
                            "nothing was imported. Give this chat another id, or import it whole."
                        )
                if unseen := chat.messages[stored.turns :]:
                    _append(connection, chat.id, unseen, None)
                added[chat.id] = added.get(chat.id, 0) + len(unseen)
        return added

    def forget(self, name: str) -> int:
        """Erase a conversation and all that was derived from it. Returns its number of turns."""
        with self._database.write() as connection:
            found = find_conversation(connection, name)
            connection.execute(conversations.delete().where(_c.id == found.id))
        self._database.scrub()
        return found.turns


def find_conversation(connection: Connection, name: str) -> Conversation:
    row = connection.execute(_FIND, {"name": check_conversation(name)}).first()
    if row is None:
        raise NotFoundError(
            f"There is no conversation {name!r} in this database. Check the id and --db; "
            "`dialogx audit show` lists the conversations."
        )
    return Conversation(*row)


def _extend(connection: Connection, name: str, count: int) -> Conversation:
    connection.execute(_EXTEND, {"name": name, "count": count, "now": datetime.now(timezone.utc)})
    return find_conversation(connection, name)


def _append(
    connection: Connection, name: str, messages: Sequence[Message], vector: Cached | None
) -> Conversation:
    """`vector` belongs to the last message."""
    stored, now = _extend(connection, name, len(messages)), datetime.now(timezone.utc)
    rows = [
        vars(message) | {"conversation_id": stored.id, "position": at, "time": message.time or now}
        for at, message in enumerate(messages, stored.turns - len(messages) + 1)
    ]
    connection.execute(turns.insert(), rows)
    if vector:
        put_vectors(connection, stored.id, {stored.turns: vector})
    return stored
