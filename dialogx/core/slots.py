"""What is tracked, and what is known of each tracked value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dialogx.core.spelling import folded, folded_label, units

DONTCARE = "dontcare"
FILL_CONFIDENCE = 0.8  # by default, a form asks about any value that is less sure
TYPES = ("text", "categorical", "bool", "float")
# What the tracker may do to a slot. The last three are SOM-DST's "update", by TripPy's sources.
KINDS = ("keep", "delete", "dontcare", "span", "slot", "choice")
DISTANCES = 6  # that it tells apart, in turns back; any more count as the most
AGES = 8  # likewise: 0 for an empty slot, then exchanges since it was set
_RELATIVE = re.compile(
    r"\b(today|tonight|tomorrow|yesterday|now|next|last|this|ago"
    r"|in \w+ (minute|hour|day|week)s?)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Slot:
    """`values` are all that a categorical slot may hold. A text slot may list some too."""

    name: str
    type: str = "text"
    description: str = ""
    values: tuple[str, ...] = ()
    group: str = ""  # the form, service or domain that it belongs to

    @property
    def family(self) -> str:
        """The groups Hotels_1 and Hotels_2 are two services for one job."""
        return self.group.rstrip("_0123456789")

    @property
    def choices(self) -> tuple[str, ...]:
        return ("yes", "no") if self.type == "bool" else self.values

    def typed(self, text: str) -> Any:
        """`text` as a value of this slot, or None if it is not one."""
        key = folded(text)
        if key == DONTCARE:
            return DONTCARE
        if self.type == "bool":
            return {"yes": True, "true": True, "no": False, "false": False}.get(key)
        if self.type == "float":
            return _number(key) if len(units(text)) == 1 else None
        listed = next((value for value in self.values if folded_label(value) == key), None)
        return listed or (text if self.type == "text" and text.strip() else None)


@dataclass(frozen=True)
class Value:
    """A slot has held `value` since the turn at `since`. It came from the turn at `source`.

    `origin` is "user" or "assistant" (their words), "slot" (another slot's value), "choice" (one
    that the schema lists), "entity" (from Rasa's NLU) or "given" (imported with the turn).
    A `stale` value was used by a form or reset, or is a word like "tomorrow" from another day.
    """

    value: Any
    confidence: float
    since: int
    source: int
    origin: str
    stale: bool = False

    def may_fill(self, confidence: float) -> bool:
        """Whether a form can take it without asking."""
        return self.confidence >= confidence and not self.stale and self.value != DONTCARE


State = Mapping[str, Value]


class Note(NamedTuple):
    """What Rasa knows of a slot at the user's turn that has `key`.

    The `event` is "entity" (the turn mentions `value`), "set" (no earlier mention counts any
    more) or "spent" (nor does one in this turn).
    """

    key: str
    slot: str
    event: str
    value: Any = None
    confidence: float = 1.0


def is_relative(value: Any) -> bool:
    """Whether it may name a time by the day on which it was said."""
    return isinstance(value, str) and bool(_RELATIVE.search(value))


def slots_from_json(raw: Any) -> list[Slot]:
    return [Slot(**each | {"values": tuple(each["values"])}) for each in raw]


def plain(state: State) -> dict[str, Any]:
    return {slot: each.value for slot, each in state.items()}


def as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _number(key: str) -> int | float | None:
    if not key.removeprefix("-").replace(".", "", 1).isdecimal() or len(key) > 30:
        return None
    return float(key) if "." in key else int(key)
