"""Queries on single turns, for checking the log and for telling resent turns from new ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from dialogx.core.turns import Message
from dialogx.db.conversations import Conversation, turn_checksum
from dialogx.db.database import Database
from dialogx.db.schema import TURN_COLUMNS, replies, same_turn, turns, vectors

_PAGE = 500


def stored_turns(database: Database, conversation: Conversation) -> Iterator[Sequence[Any]]:
    """Pages of every turn, hidden or not, with its checksum, its vectors and its reply's id."""

    query = (
        sa.select(*TURN_COLUMNS, turns.c.checksum, turns.c.hidden_at, replies.c.id.label("reply"))
        .add_columns(vectors.c.fingerprint, vectors.c.data)
        .select_from(
            turns.outerjoin(vectors, same_turn(vectors)).outerjoin(replies, same_turn(replies))
        )
        .where(turns.c.conversation_id == conversation.id)
        .order_by(turns.c.position)
    )
    for first in range(1, conversation.turns + 1, _PAGE):
        with database.read() as connection:
            rows = connection.execute(
                query.where(turns.c.position.between(first, first + _PAGE - 1))
            ).all()
        yield rows


def unseen(
    database: Database, conversation: Conversation, sent: Sequence[Message]
) -> list[Message]:
    """The messages of `sent` that the conversation does not hold, or not that often."""
    query = sa.select(turns.c.checksum).where(turns.c.conversation_id == conversation.id)
    checksums = [turn_checksum(message) for message in sent]
    with database.read() as connection:
        held = Counter(
            connection.execute(query.where(turns.c.checksum.in_(set(checksums)))).scalars()
        )
    new = []
    for checksum, message in zip(checksums, sent, strict=True):
        held[checksum] -= 1
        new += [message] * (held[checksum] < 0)
    return new


def latest_user_key(database: Database, conversation: Conversation) -> str | None:
    query = (
        sa.select(turns.c.key)
        .where(turns.c.conversation_id == conversation.id, turns.c.role == "user")
        .order_by(turns.c.position.desc())
        .limit(1)
    )
    with database.read() as connection:
        return connection.execute(query).scalar()
