"""Stored vectors and GRU states. Each is valid only under the fingerprint that it carries."""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from dialogx.core.turns import Turn
from dialogx.db.conversations import Conversation
from dialogx.db.database import Database
from dialogx.db.schema import (
    TURN_COLUMNS,
    conversations,
    gru_states,
    same_turn,
    to_turn,
    turns,
    vectors,
)

_READ = (
    sa.select(*TURN_COLUMNS, vectors.c.data)
    .outerjoin(vectors, same_turn(vectors) & (vectors.c.fingerprint == sa.bindparam("fingerprint")))
    .where(turns.c.conversation_id == sa.bindparam("id"))
    .where(turns.c.position.between(sa.bindparam("first"), sa.bindparam("last")))
    .where(turns.c.hidden.is_(None))
    .order_by(turns.c.position)
)


class Cached(NamedTuple):
    fingerprint: str
    data: bytes


class Caches:
    def __init__(self, database: Database, fingerprint: str) -> None:
        self._database, self.fingerprint = database, fingerprint

    def read(self, conversation_id: int, first: int, last: int) -> list[tuple[Turn, bytes | None]]:
        """The recallable turns from `first` to `last`, with any vectors that this model made."""
        given = {"id": conversation_id, "first": first, "last": last}
        with self._database.read() as connection:
            rows = connection.execute(_READ, given | {"fingerprint": self.fingerprint})
            return [(to_turn(row), row.data) for row in rows]

    def write(self, conversation: Conversation, data: Mapping[int, bytes]) -> None:
        with self._database.write() as connection:
            if lock_unchanged(connection, conversation):
                cached = {at: Cached(self.fingerprint, each) for at, each in data.items()}
                put_vectors(connection, conversation.id, cached)

    def read_state(self, conversation: Conversation) -> tuple[int, bytes] | None:
        """A position, and the GRU's state after that turn."""
        query = sa.select(gru_states.c.position, gru_states.c.data).filter_by(
            conversation_id=conversation.id, fingerprint=self._state_name(conversation)
        )
        with self._database.read() as connection:
            row = connection.execute(query).first()
        return (row.position, row.data) if row else None

    def write_state(self, conversation: Conversation, position: int, data: bytes) -> None:
        with self._database.write() as connection:
            if lock_unchanged(connection, conversation):
                cached = {position: Cached(self._state_name(conversation), data)}
                _put(connection, gru_states, conversation.id, cached)

    def _state_name(self, conversation: Conversation) -> str:
        return f"{self.fingerprint}.{conversation.revision}"  # the GRU reads recallable turns only


def put_vectors(connection: Connection, conversation_id: int, data: Mapping[int, Cached]) -> None:
    _put(connection, vectors, conversation_id, data)


def _put(
    connection: Connection, table: sa.Table, conversation_id: int, data: Mapping[int, Cached]
) -> None:
    statement = sa.text(
        f"INSERT INTO {table.name} (conversation_id, position, fingerprint, data) "
        "VALUES (:id, :position, :fingerprint, :data) "
        f"ON CONFLICT ({', '.join(column.name for column in table.primary_key)}) DO UPDATE SET "
        "position = excluded.position, fingerprint = excluded.fingerprint, data = excluded.data"
    )
    rows = [{"id": conversation_id, "position": at, **c._asdict()} for at, c in data.items()]
    connection.execute(statement, rows)


def lock_unchanged(connection: Connection, conversation: Conversation) -> bool:
    """False if any of the conversation has been erased or hidden meanwhile."""
    query = sa.select(conversations.c.revision).filter_by(id=conversation.id).with_for_update()
    return connection.execute(query).scalar() == conversation.revision
