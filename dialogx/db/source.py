"""A database that chats are read from: dialogx's own, or Rasa's tracker store. Never changed."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Message
from dialogx.db.database import Database, MissingDatabaseError
from dialogx.db.erasure import erased_until
from dialogx.db.schema import VERSION_TABLE, conversations, turns

_events = sa.table("events", *map(sa.column, ("id", "sender_id", "type_name", "data")))
_FIELDS = ("role", "text", "name", "time", "state")


class SourceDatabase(Database):
    def __init__(self, url: str | os.PathLike[str]) -> None:
        _, is_url, rest = str(url).partition("://")
        if is_url and not rest.startswith("/") and rest.partition("?")[0].count("@") > 1:
            # The password's end would be taken for the host, and printed.
            raise DialogxError("The database URL has several @. Write one in a password as %40.")
        try:
            super().__init__(url, read_only=True)
        except MissingDatabaseError as error:
            raise DialogxError(f"There is no history at {error.name}. Check the path.") from error

    def _migrate(self) -> None:
        with self.read() as connection:
            tables = sa.inspect(connection)
            self.has_history = tables.has_table(VERSION_TABLE)
            columns = tables.get_columns("events") if tables.has_table("events") else []
            self.has_events = {column["name"] for column in columns} >= set(_events.c.keys())
        if self.has_history:
            super()._migrate()  # read-only, it checks the schema's version

    def conversations(self) -> Iterator[tuple[str, list[tuple[str | None, Message]]]]:
        """Each conversation's name, and its recallable turns after their keys."""
        query = (
            sa.select(conversations.c.name.label("conversation"), turns.c.key)
            .add_columns(*(turns.c[field] for field in _FIELDS))
            .select_from(turns.join(conversations))
            .where(turns.c.hidden.is_(None))
            .order_by(turns.c.conversation_id, turns.c.position)
        )
        for name, rows in self._groups(query):
            yield name, [(k, Message(**dict(zip(_FIELDS, r, strict=True)))) for k, *r in rows]

    def senders(self, type_names: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
        """Each of Rasa's senders that dialogx lacks, and the id and JSON of these events."""
        e = _events.c
        query = sa.select(e.sender_id, e.id, e.data).where(e.type_name.in_(type_names))
        if self.has_history:
            query = query.where(~sa.exists().where(conversations.c.name == e.sender_id))
        return self._groups(query.order_by(e.sender_id, e.id))

    def erased_until(self, conversation: str) -> datetime | None:
        if not self.has_history:
            return None
        with self.read() as connection:
            return erased_until(connection, conversation)

    def _groups(self, query: Any) -> Iterator[tuple[str, list[Any]]]:
        """By the first column. One statement, so it sees the database at one moment."""
        with self.read() as connection:
            rows = connection.execution_options(stream_results=True).execute(query)
            for name, group in groupby(rows, lambda row: row[0]):
                yield name, [row[1:] for row in group]
