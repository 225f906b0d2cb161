"""Storing imported chats in one transaction, those from Rasa as the plug-in would store them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy.engine import Connection

from dialogx.core.errors import NotFoundError
from dialogx.core.turns import Chat, Transcript
from dialogx.db.conversations import find_conversation
from dialogx.db.database import Database
from dialogx.db.history import History
from dialogx.db.mirror import record


@dataclass(frozen=True)
class MirroredChat(Chat):
    """`messages` are the turns that stand. `transcript` has every turn, under the plug-in's key."""

    transcript: Transcript


def store_chats(database: Database, chats: Iterable[Chat]) -> dict[str, int]:
    """Store all of the chats or none. Returns how many turns each conversation gained."""
    added: dict[str, int] = {}
    with database.write() as connection:
        joined = _Joined(connection)
        for chat in chats:
            if isinstance(chat, MirroredChat):
                before = _turns(connection, chat.id)
                record(joined, chat.id, chat.transcript)
                if not (after := _turns(connection, chat.id)):
                    continue  # all of it has been erased here, and stays so
                gained = after - before
            else:
                gained = History(joined).import_chats([chat])[chat.id]
            added[chat.id] = added.get(chat.id, 0) + gained
    return added


class _Joined(Database):
    """Its writes are part of a transaction that is open already."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        yield self._connection


def _turns(connection: Connection, name: str) -> int:
    try:
        return find_conversation(connection, name, lock=True).turns
    except NotFoundError:
        return 0
