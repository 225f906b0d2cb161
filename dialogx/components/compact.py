"""A session's events, cut down to those that can still change what Rasa predicts.

A plain window of turns loses a form that is under way, and a story that was left for small talk.
So the session is cut only between episodes: a turn, or a form from its start to its end. The
latest few stay as they are. Of the older ones, story policies see only those that no rule hid,
so the last of these stay too, and the others leave only their slots and reminders.
"""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rasa.shared.core.constants import FOLLOWUP_ACTION
from rasa.shared.core.events import (
    ActionExecuted,
    ActionReverted,
    ActiveLoop,
    AllSlotsReset,
    ConversationPaused,
    ConversationResumed,
    ReminderScheduled,
    Restarted,
    SessionStarted,
    SlotSet,
    UserUtteranceReverted,
    UserUttered,
)
from rasa.shared.core.trackers import DialogueStateTracker

# One message can rewind twice by action_back, then once by each fallback until Rasa stops it.
_RECENT_TURNS = int(os.environ.get("MAX_NUMBER_OF_PREDICTIONS", 10)) + 3
_REMINDER_SECONDS = 3600  # how long past its time a reminder may still fire

Carried = dict[tuple[str, ...], Any]  # the events that set each slot and reminder as it stands


class _Episode(NamedTuple):
    events: list[Any]  # with rewinds applied; the last is action_listen
    before: Carried
    after: Carried


class Compactor:
    def __init__(self, story_turns: int) -> None:
        self._story_turns = story_turns
        self._reset([])

    def extend(self, events: Iterable[Any]) -> None:
        for event in events:
            if isinstance(event, Restarted | SessionStarted):
                self._reset([event])
                continue
            self._recent.append(event)
            if isinstance(event, UserUtteranceReverted | ActionReverted):
                self._reopen()
            elif _listens(event) and len(self._recent) >= self._cut_at:
                self._cut()

    def __iter__(self) -> Iterator[Any]:
        yield from self._opening
        standing: Carried = {}
        kept = sorted({*self._visible[:1], *self._visible[-self._story_turns :]})
        for episode in (self._older[index] for index in kept):
            yield from _changes(standing, episode.before)
            yield from episode.events
            standing = episode.after
        yield from _changes(standing, self._older[-1].after if self._older else {})
        yield from self._recent

    def _reset(self, opening: list[Any]) -> None:
        self._opening, self._cut_at = opening, 0
        self._older: list[_Episode] = []
        self._visible: list[int] = []  # the first, and those that story policies see
        self._recent: list[Any] = []  # as stored

    def _cut(self) -> None:
        applied = _applied(self._recent)
        turns_left, last = _turns(applied), None
        for events, visible in _episodes(applied):
            turns_left -= _turns(events)
            if turns_left < _RECENT_TURNS:
                break
            if visible or not self._older:
                self._visible.append(len(self._older))
            before = self._older[-1].after if self._older else {}
            self._older.append(_Episode(events, before, _carry(before, events)))
            last = events[-1]
        cut = next((at + 1 for at, event in enumerate(self._recent) if event is last), 0)
        del self._recent[:cut]
        self._cut_at = len(self._recent) * 5 // 4  # linear work in a long form

    def _reopen(self) -> None:
        while self._older and _turns(_applied(self._recent)) < _RECENT_TURNS:
            self._recent[:0] = self._older.pop().events
            if self._visible[-1] == len(self._older):
                self._visible.pop()


def _episodes(applied: list[Any]) -> Iterator[tuple[list[Any], bool]]:
    """Each finished episode, and whether story policies see any of it."""
    start, loop, previous, paused, visible = 0, None, None, False, False
    for at, event in enumerate(applied):
        if isinstance(event, ActiveLoop):
            loop = event.name
        elif isinstance(event, ConversationPaused | ConversationResumed):
            paused = isinstance(event, ConversationPaused)
        elif isinstance(event, ActionExecuted):
            inherits = event.policy == FOLLOWUP_ACTION or (loop and previous == loop)
            visible |= not (event.hide_rule_turn or inherits)
            previous = event.action_name
        if _listens(event) and not (loop or paused):
            yield applied[start : at + 1], visible
            start, visible = at + 1, False


def _carry(before: Carried, events: list[Any]) -> Carried:
    overdue = events[-1].timestamp - _REMINDER_SECONDS
    carried = dict(before)
    for event in events:
        if isinstance(event, SlotSet):
            carried["slot", event.key] = event
        elif isinstance(event, ReminderScheduled):
            carried["reminder", event.name] = event
        elif isinstance(event, AllSlotsReset):
            carried = {k: e for k, e in carried.items() if k[0] == "reminder"} | {("reset",): event}
    return {
        key: event
        for key, event in carried.items()
        if key[0] != "reminder" or event.trigger_date_time.timestamp() > overdue
    }


def _changes(standing: Carried, wanted: Carried) -> list[Any]:
    return [event for key, event in wanted.items() if standing.get(key) is not event]


def _applied(events: list[Any]) -> list[Any]:
    tracker = DialogueStateTracker("", None)
    tracker.events.extend(events)
    return tracker.applied_events()


def _listens(event: Any) -> bool:
    return isinstance(event, ActionExecuted) and event.action_name == "action_listen"


def _turns(events: list[Any]) -> int:
    return sum(isinstance(event, UserUttered) for event in events)
