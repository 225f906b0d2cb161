"""Which of Rasa's events are new. What makes one a turn is shared with `dialogx import`."""

from collections.abc import Sequence
from typing import Any

from dialogx.corpora.rasa_events import METADATA, as_turn, transcript

__all__ = ["METADATA", "as_turn", "first_new", "mark_stored", "transcript"]


def mark_stored(events: Sequence[Any]) -> None:
    """Note that Rasa's store holds all of these. Trackers that are copied share their events."""
    if events:
        events[-1].dialogx_stored = id(events[-1])  # a deep copy is a new event, and unmarked


def first_new(events: Sequence[Any]) -> int:
    for back, event in enumerate(reversed(events)):
        if getattr(event, "dialogx_stored", None) == id(event):
            return len(events) - back
    return 0
