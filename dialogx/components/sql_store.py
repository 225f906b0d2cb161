"""Rasa's SQL store, reading each event once. The stock one parses them all for every message."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import sqlalchemy as sa
from rasa.core.tracker_store import SQLTrackerStore
from rasa.shared.core.events import SessionStarted, deserialise_events
from rasa.shared.core.trackers import DialogueStateTracker

from dialogx.components.compact import Compactor
from dialogx.components.events import first_new, mark_stored

_MAX_EVENTS = 100_000  # over all senders; the one in use is kept whatever its size
_RETRY_LOOKBACK = 50  # events

_table = SQLTrackerStore.SQLEvent.__table__
_OF_SENDER = _table.c.sender_id == sa.bindparam("sender")
_EXTENT = sa.select(sa.func.count(), sa.func.max(_table.c.id)).where(_OF_SENDER)
_FROM = (
    sa.select(_table.c.id, _table.c.timestamp, _table.c.type_name, _table.c.data)
    .where(_OF_SENDER, _table.c.id >= sa.bindparam("first"))
    .order_by(_table.c.id)
)
_LATEST = (
    sa.select(_table.c.data)
    .where(_OF_SENDER)
    .order_by(_table.c.id.desc())
    .limit(sa.bindparam("count"))
)


@dataclass
class _Session:
    events: list[Any] | Compactor
    started: float  # Rasa leaves out any event with an earlier time
    size: int = 0
    rows: int = 0  # the sender's, in all sessions
    last: tuple[int, float] = (0, 0)  # the latest row's id and time


class CachedSQLTrackerStore(SQLTrackerStore):
    """With `compact`, a tracker holds that many turns of stories, and little else."""

    def __init__(self, compact: int, **options: Any) -> None:
        super().__init__(**options)
        self._compact = compact
        self._sessions: dict[str, _Session] = {}  # least recently used first
        self._size = 0

    async def retrieve(self, sender_id: str) -> Any:
        cached = self._sessions.pop(sender_id, None)
        self._size -= cached.size if cached else 0
        with self.session_scope() as sql:
            if not (cached and self._catch_up(sql, sender_id, cached)):
                cached = self._load(sql, sender_id)
        if cached is None:
            return None
        while self._sessions and self._size + cached.size > _MAX_EVENTS:
            self._size -= self._sessions.pop(next(iter(self._sessions))).size
        self._sessions[sender_id], self._size = cached, self._size + cached.size
        tracker = DialogueStateTracker.from_events(sender_id, cached.events, self.domain.slots)
        mark_stored(tracker.events)
        return tracker

    def _additional_events(self, session: Any, tracker: Any) -> Iterable[Any]:
        """The stock store counts the rows that it has, but a compact tracker has fewer events."""
        if not (self._compact and (stored := first_new(tracker.events))):
            return super()._additional_events(session, tracker)
        new = list(islice(tracker.events, stored, None))
        given = {"sender": tracker.sender_id, "count": len(new) + _RETRY_LOOKBACK}
        saved = set(session.execute(_LATEST, given).scalars())  # this may be a second attempt
        return [event for event in new if json.dumps(event.as_dict()) not in saved]

    def _catch_up(self, sql: Any, sender_id: str, cached: _Session) -> bool:
        """Add the rows that are new. False if rows were deleted, or another session began."""
        rows = sql.execute(_FROM, {"sender": sender_id, "first": cached.last[0]}).all()
        if not rows or tuple(rows[0][:2]) != cached.last:
            return False
        extent = tuple(sql.execute(_EXTENT, {"sender": sender_id}).one())
        new = rows[1:]
        if extent != (cached.rows + len(new), rows[-1].id):
            return False
        if any(row.type_name == SessionStarted.type_name for row in new):
            return False
        _extend(cached, [row for row in new if row.timestamp >= cached.started])
        cached.rows, cached.last = extent[0], (rows[-1].id, rows[-1].timestamp)
        return True

    def _load(self, sql: Any, sender_id: str) -> _Session | None:
        count, last = sql.execute(_EXTENT, {"sender": sender_id}).one()
        query = self._event_query(sql, sender_id, fetch_events_from_all_sessions=False)
        rows = query.with_entities(*_FROM.selected_columns).all() if count else []
        if not rows:
            return None
        starts = [row.timestamp for row in rows if row.type_name == SessionStarted.type_name]
        loaded = _Session(Compactor(self._compact) if self._compact else [], max(starts, default=0))
        _extend(loaded, rows)
        if rows[-1].id == last:  # or another worker wrote just now, and the next call loads again
            loaded.rows, loaded.last = count, (last, rows[-1].timestamp)
        return loaded


def _extend(cached: _Session, rows: list[Any]) -> None:
    cached.events.extend(deserialise_events([json.loads(row.data) for row in rows]))
    cached.size += len(rows)
