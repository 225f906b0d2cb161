"""Dialogue state: a log of each slot's changes, whose latest rows are the state."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from dialogx.core.slots import Note, State, Value, is_relative
from dialogx.db.caches import lock_unchanged
from dialogx.db.conversations import Conversation
from dialogx.db.database import Database
from dialogx.db.schema import same_turn, slots, tracked, turns

TRACKER, ENTITY, SPENT = "tracker", "entity", "spent"  # the kinds of row
VALUE_FIELDS = ("value", "confidence", "since", "source", "origin")
_FRESH = timedelta(hours=6)  # how long "tomorrow" means the same day, if no midnight falls in it

_s, _later = slots.c, slots.alias("later")
_id: Any = sa.bindparam("id")
_next = turns.alias("following")
_RESUMED = (  # the user's next turn
    sa.select(_next.c.position)
    .where(_next.c.conversation_id == _s.conversation_id, _next.c.position > _s.position)
    .where(_next.c.role == "user")
    .order_by(_next.c.position)
    .limit(1)
    .scalar_subquery()
)
_LATEST = (
    sa.select(slots, turns.c.time, _RESUMED.label("resumed"))
    .outerjoin(
        turns, (turns.c.conversation_id == _s.conversation_id) & (turns.c.position == _s.source)
    )
    .where(_s.conversation_id == _id, _s.latest == 1)
)
_GIVEN = (
    sa.select(turns.c.position, turns.c.state, turns.c.time)
    .where(turns.c.conversation_id == _id, turns.c.state.isnot(None), turns.c.hidden.is_(None))
    .order_by(turns.c.position.desc())
    .limit(1)
)
_TRACKED = sa.select(tracked.c.position).where(tracked.c.conversation_id == _id)
_ADVANCE = sa.text(
    f"INSERT INTO {tracked.name} (conversation_id, position) VALUES (:id, :position) "
    "ON CONFLICT (conversation_id) DO UPDATE SET position = excluded.position"
)
_PUT = sa.text(
    f"INSERT INTO {slots.name} ({', '.join(_s.keys())}) VALUES (:{', :'.join(_s.keys())}) "
    "ON CONFLICT (conversation_id, position, kind, slot) DO UPDATE SET since = excluded.since "
    f"WHERE excluded.since > {slots.name}.since"
).bindparams(*(sa.bindparam(column.name, type_=column.type) for column in _s))
_SUPERSEDED = sa.exists().where(
    *(_later.c[name] == _s[name] for name in ("conversation_id", "latest", "kind", "slot")),
    _later.c.position > _s.position,
)
_SETTLE = slots.update().where(_s.latest == 1, _SUPERSEDED).values(latest=0)
_SETTLE_ONE = _SETTLE.where(_s.conversation_id == _id)


class Stored(NamedTuple):
    position: int  # `state` takes in every turn up to this one
    state: dict[str, Value]  # what was imported, and then tracked
    entities: dict[str, Value]


class Slots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self, conversation: Conversation) -> Stored:
        given = {"id": conversation.id}
        with self._database.read() as connection:
            # First: a write in between then makes it too small, and `write` refuses.
            position = connection.execute(_TRACKED, given).scalar() or 0
            rows = connection.execute(_LATEST, given).all()
            start, imported, time = connection.execute(_GIVEN, given).first() or (0, {}, None)
        spent = {row.slot: row for row in rows if row.kind == SPENT}
        found: dict[str, dict[str, Value]] = {TRACKER: {}, ENTITY: {}}
        for slot, value in imported.items():
            held = Value(value, 1.0, start, start, "given")
            found[TRACKER][slot] = _aged(held, time, spent.get(slot))
        for row in rows:
            if row.kind != SPENT and row.position > start:
                found[row.kind].pop(row.slot, None)
                if row.value is not None:
                    held = Value(*(getattr(row, field) for field in VALUE_FIELDS))
                    found[row.kind][row.slot] = _aged(held, row.time, spent.get(row.slot))
        return Stored(max(position, start), found[TRACKER], found[ENTITY])

    def write(
        self, conversation: Conversation, before: Stored, states: Mapping[int, State], last: int
    ) -> bool:
        """Store the state after each position. False if a writer or an erasure came first."""
        rows = list(_changes(conversation.id, before.state, states))
        with self._database.write() as connection:
            given = {"id": conversation.id, "position": last}
            if not lock_unchanged(connection, conversation):
                return False
            if (connection.execute(_TRACKED, given).scalar() or 0) > before.position:
                return False
            connection.execute(_ADVANCE, given)
            _put(connection, conversation.id, rows)
        return True


def put_notes(
    connection: Connection, conversation_id: int, notes: Iterable[Note], turns_by_key: Any
) -> None:
    """`turns_by_key` has each stored turn's position and `hidden`. Other turns' notes are left."""
    rows = []
    for note in notes:
        if turn := turns_by_key.get(note.key):
            at, latest = turn.position, int(turn.hidden is None)
            if note.event == "entity":
                value = Value(note.value, note.confidence, at, at, "entity")
                row = _row(conversation_id, at, ENTITY, note.slot, value)
            else:  # `since` is the first position whose values still count
                row = _row(conversation_id, at, SPENT, note.slot, None)
                row["since"] += note.event == "spent"
            rows.append(row | {"latest": latest})
    _put(connection, conversation_id, rows)


def refresh(connection: Connection, conversation_ids: Any) -> None:
    """Find the latest rows again, after turns were hidden or erased."""
    theirs = _s.conversation_id.in_(conversation_ids)
    recallable = sa.exists().where(same_turn(slots), turns.c.hidden.is_(None)).correlate(slots)
    connection.execute(
        slots.update().where(theirs).values(latest=sa.case((recallable, 1), else_=0))
    )
    connection.execute(_SETTLE.where(theirs))


def _put(connection: Connection, conversation_id: int, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(_PUT, rows)
        connection.execute(_SETTLE_ONE, {"id": conversation_id})


def _changes(
    conversation_id: int, before: State, states: Mapping[int, State]
) -> Iterator[dict[str, Any]]:
    for position, state in states.items():
        for slot in before.keys() | state.keys():
            if before.get(slot) != state.get(slot):
                yield _row(conversation_id, position, TRACKER, slot, state.get(slot))
        before = state


def _row(id_: int, position: int, kind: str, slot: str, value: Value | None) -> dict[str, Any]:
    row = {field: getattr(value, field, None) for field in VALUE_FIELDS}
    row |= {"conversation_id": id_, "position": position, "kind": kind, "slot": slot, "latest": 1}
    return row | {"since": value.since if value else position}


def _aged(value: Value, said: datetime | None, spent: Any) -> Value:
    """`spent` is the slot's latest row of that kind, if it has one."""
    if spent is None:
        stale = False
    elif value.origin == "slot":  # as new as the request to copy it
        stale = value.since < spent.since
    elif value.origin in ("assistant", "choice"):  # perhaps from the form's own confirmation
        stale = spent.resumed is None or value.source <= spent.resumed
    else:
        stale = value.source < spent.since
    if said and is_relative(value.value):
        now = datetime.now(timezone.utc)
        stale |= now - said > _FRESH or now.astimezone().date() != said.astimezone().date()
    return replace(value, stale=stale)
