"""Finding and extending a conversation, inside a transaction that the caller holds."""

from collections.abc import Sequence
from datetime import datetime, timezone
from typing import NamedTuple

import sqlalchemy as sa
import xxhash
from sqlalchemy.engine import Connection

from dialogx.core.errors import NotFoundError
from dialogx.core.turns import Message, check_conversation
from dialogx.db.schema import conversations, turns

_c = conversations.c
_FIND = sa.select(_c.id, _c.created, _c.revision, _c.turns, _c.pruned_at).where(
    _c.name == sa.bindparam("name")
)
_LOCK = _FIND.with_for_update()
# One statement creates or extends a conversation, and locks its row until the transaction ends.
_EXTEND = (
    sa.text(
        f"INSERT INTO {conversations.name} (name, turns, created, revision, pruned_at) "
        "VALUES (:name, :count, :now, 0, 0) "
        f"ON CONFLICT (name) DO UPDATE SET turns = {conversations.name}.turns + :count"
    )
    .bindparams(sa.bindparam("name", type_=_c.name.type))
    .bindparams(sa.bindparam("now", type_=_c.created.type))
)


class Conversation(NamedTuple):
    id: int
    created: datetime
    revision: int
    turns: int  # the latest position
    pruned_at: int

    @property
    def identity(self) -> tuple[int, datetime, int]:
        """While this stays the same, turns have only been added."""
        return self.id, self.created, self.revision


def find_conversation(connection: Connection, name: str, lock: bool = False) -> Conversation:
    row = connection.execute(_LOCK if lock else _FIND, {"name": check_conversation(name)}).first()
    if row is None:
        raise NotFoundError(
            f"There is no conversation {name!r} in this database. Check the id and --db; "
            "`dialogx audit show` lists the conversations."
        )
    return Conversation(*row)


def lock_conversation(connection: Connection, name: str, more_turns: int = 0) -> Conversation:
    """Create it if need be, and keep other writers out until the transaction ends."""
    now = datetime.now(timezone.utc)
    connection.execute(_EXTEND, {"name": name, "count": more_turns, "now": now})
    return find_conversation(connection, name)


def append_turns(
    connection: Connection, name: str, messages: Sequence[tuple[str | None, Message]]
) -> Conversation:
    """Each message comes after its key, if it has one."""
    stored, now = lock_conversation(connection, name, len(messages)), datetime.now(timezone.utc)
    rows = [
        vars(message)
        | {"conversation_id": stored.id, "position": at, "time": message.time or now}
        | {"key": key, "checksum": turn_checksum(message)}
        for at, (key, message) in enumerate(messages, stored.turns - len(messages) + 1)
    ]
    connection.execute(turns.insert(), rows)
    return stored


def turn_checksum(message: Message) -> str:
    return xxhash.xxh3_64_hexdigest(
        f"{message.role}\0{message.name or ''}\0{message.text}".encode()
    )
