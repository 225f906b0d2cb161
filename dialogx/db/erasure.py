"""Erasing turns with all that was derived from them. Needs no model."""

import hashlib
from datetime import datetime, timezone
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from dialogx.core.errors import DialogxError, NotFoundError
from dialogx.core.turns import check_conversation
from dialogx.db.conversations import find_conversation
from dialogx.db.database import Database
from dialogx.db.schema import (
    conversations,
    erasures,
    gru_states,
    replies,
    scores,
    slots,
    turns,
    vectors,
)
from dialogx.db.slots import refresh

_EVERYONE = "*"
_UNTIL = sa.select(sa.func.max(erasures.c.until)).where(
    erasures.c.subject.in_([_EVERYONE, sa.bindparam("subject")])
)
_REMEMBER = sa.text(
    f"INSERT INTO {erasures.name} (subject, until) VALUES (:subject, :until) ON CONFLICT (subject) "
    f"DO UPDATE SET until = excluded.until WHERE excluded.until > {erasures.name}.until"
).bindparams(sa.bindparam("until", type_=erasures.c.until.type))


class Erased(NamedTuple):
    conversations: int  # that lose any turn
    turns: int

    def __str__(self) -> str:
        return " of ".join(
            f"{count:,} {noun}{'s' * (count != 1)}"
            for count, noun in ((self.turns, "turn"), (self.conversations, "conversation"))
        )


def erase(
    database: Database,
    conversation: str | None = None,
    before: datetime | None = None,
    dry_run: bool = False,
) -> Erased:
    """Erase the turns of `conversation`, or those older than `before`, or those that are both."""
    if conversation is None and before is None:
        raise DialogxError("Say what to erase: a conversation, an age like 90d, or both.")
    if dry_run:
        with database.read() as connection:
            return _count(connection, _condition(connection, conversation, before))
    subject = _EVERYONE if conversation is None else _subject(check_conversation(conversation))
    # First, and even if nothing is stored here: Rasa's store may hold more.
    with database.write() as connection:
        repeated = _has_record(connection, subject)
        connection.execute(
            _REMEMBER, {"subject": subject, "until": before or datetime.now(timezone.utc)}
        )
    try:
        with database.write() as connection:
            erased = _delete(connection, _condition(connection, conversation, before))
    except NotFoundError:
        if repeated:  # the last attempt may have stopped before this step
            database.scrub()
        raise
    database.scrub()
    return erased


def erased_until(connection: Connection, conversation: str) -> datetime | None:
    return connection.execute(_UNTIL, {"subject": _subject(conversation)}).scalar()


def was_erased(database: Database, conversation: str) -> bool:
    with database.read() as connection:
        return _has_record(connection, _subject(conversation))


def _has_record(connection: Connection, subject: str) -> bool:
    return connection.execute(sa.select(erasures).filter_by(subject=subject)).first() is not None


def _subject(conversation: str) -> str:
    return hashlib.sha256(conversation.encode()).hexdigest()


def _condition(connection: Connection, conversation: str | None, before: datetime | None) -> Any:
    both = [] if before is None else [turns.c.time < before]
    if conversation is not None:
        both.append(turns.c.conversation_id == find_conversation(connection, conversation).id)
    return sa.and_(*both)


def _count(connection: Connection, doomed: Any) -> Erased:
    query = sa.select(sa.func.count(turns.c.conversation_id.distinct()), sa.func.count())
    return Erased(*connection.execute(query.where(doomed)).one())


def _delete(connection: Connection, doomed: Any) -> Erased:
    run, c = connection.execute, conversations.c
    touched = sa.select(turns.c.conversation_id).where(doomed).correlate(None)
    places = sa.select(turns.c.conversation_id, turns.c.position).where(doomed).correlate(None)

    def gone(table: sa.Table, position: Any) -> Any:
        return sa.tuple_(table.c.conversation_id, position).in_(places)

    bump = {"revision": c.revision + 1, "pruned_at": c.turns}
    run(conversations.update().where(c.id.in_(touched)).values(bump))  # also locks them
    erased = _count(connection, doomed)
    survivors = sa.exists().where(turns.c.conversation_id == c.id, ~doomed)
    run(conversations.delete().where(c.id.in_(touched), ~survivors))  # the rest cascades

    # Later replies keep their text and their other scores, but no copy of an erased turn.
    run(replies.delete().where(gone(replies, replies.c.position)))
    later = replies.c.conversation_id.in_(touched)
    of_erased = (scores.c.reply_id == replies.c.id) & sa.exists().where(
        doomed,
        turns.c.conversation_id == replies.c.conversation_id,
        turns.c.position == scores.c.position,
    ).correlate(replies, scores)
    used = sa.exists().where(of_erased, scores.c.selected.isnot(None)).correlate(replies)
    asked = gone(replies, replies.c.message_position)
    run(replies.update().where(later, used | asked).values(prompt=None))
    theirs = scores.c.reply_id.in_(sa.select(replies.c.id).where(later))
    run(scores.delete().where(theirs, sa.exists().where(of_erased).correlate(scores)))
    run(vectors.delete().where(gone(vectors, vectors.c.position)))
    run(gru_states.delete().where(gru_states.c.conversation_id.in_(touched)))
    run(slots.delete().where(gone(slots, slots.c.position)))
    run(slots.update().where(gone(slots, slots.c.source)).values(value=None, confidence=None))
    refresh(connection, touched)
    run(turns.delete().where(doomed))
    return erased
