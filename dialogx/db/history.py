"""The history store: every turn, in order, and the log of each reply."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from dialogx.core.errors import ConflictError, NotFoundError
from dialogx.core.turns import Message, reply_key
from dialogx.db.caches import Cached, put_vectors
from dialogx.db.conversations import (
    Conversation,
    append_turns,
    find_conversation,
    lock_conversation,
)
from dialogx.db.database import Database
from dialogx.db.schema import replies, same_turn, scores, turns

_IN_CHAT = turns.c.conversation_id == sa.bindparam("id")
_BY_KEY = (
    sa.select(turns.c.position, turns.c.role, turns.c.text, replies.c.id.label("reply_id"))
    .outerjoin(replies, same_turn(replies))
    .where(_IN_CHAT, turns.c.key == sa.bindparam("key"))
)


@dataclass(frozen=True)
class ReplyLog:
    """Why a reply was given. Each of `scores` is a row of that table."""

    message_position: int
    reach: int
    model: str
    arithmetic: str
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

    def length(self, name: str) -> int:
        try:
            return self.find(name).turns
        except NotFoundError:
            return 0

    def append(
        self, name: str, message: Message, vector: Cached | None, key: str | None = None
    ) -> Conversation:
        """Store a turn, unless its key is there. Its position is the `turns` that is returned."""
        with self._database.write() as connection:
            if key is not None:
                stored = lock_conversation(connection, name)
                if known := _by_key(connection, stored, key):
                    if (known.role, known.text) != (message.role, message.text):
                        raise ConflictError(
                            f"The request key {key!r} was used for another message. Give each "
                            "message a key of its own."
                        )
                    if vector:
                        put_vectors(connection, stored.id, {known.position: vector})
                    return stored._replace(turns=known.position)
            return _append(connection, name, message, vector, key)

    def reply_to(self, conversation: Conversation, key: str) -> int | None:
        """The id of the reply to the message that has this key."""
        with self._database.read() as connection:
            known = _by_key(connection, conversation, reply_key(key))
        return known.reply_id if known else None

    def append_reply(
        self,
        name: str,
        asked_in: Conversation,
        text: str,
        vector: Cached | None,
        log: ReplyLog,
        key: str | None = None,
    ) -> tuple[int, int | None]:
        """Store a reply and its log together, and return its id and position.

        `key` is the message's. If a retry was answered first: that reply's id, and None.
        """
        key = key and reply_key(key)
        with self._database.write() as connection:
            if key and (known := _by_key(connection, lock_conversation(connection, name), key)):
                if known.reply_id is not None:
                    return known.reply_id, None
                key = None
            stored = _append(connection, name, Message(role="assistant", text=text), vector, key)
            if stored.identity != asked_in.identity:  # the log may quote what was erased
                raise ConflictError(
                    f"Turns of {name!r} were rewound or erased during the reply, so the reply was "
                    "not stored. Send the message again."
                )
            row = {field: value for field, value in vars(log).items() if field != "scores"}
            row |= {"conversation_id": stored.id, "position": stored.turns}
            inserted: Any = connection.execute(replies.insert(), row)
            (reply_id,) = inserted.inserted_primary_key
            if log.scores:
                connection.execute(
                    scores.insert(), [s | {"reply_id": reply_id} for s in log.scores]
                )
            return reply_id, stored.turns


def _by_key(connection: Connection, conversation: Conversation, key: str) -> Any:
    return connection.execute(_BY_KEY, {"id": conversation.id, "key": key}).first()


def _append(
    connection: Connection, name: str, message: Message, vector: Cached | None, key: str | None
) -> Conversation:
    stored = append_turns(connection, name, [(key, message)])
    if vector:
        put_vectors(connection, stored.id, {stored.turns: vector})
    return stored
