"""From the tracker's probabilities to the state after a message."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from dialogx.agent.tracking.inputs import Step
from dialogx.core.slots import DONTCARE, KINDS, Slot, Value, as_text
from dialogx.core.spelling import Words, folded

_KEEP, _DELETE, _DONTCARE, _SPAN, _SLOT, _CHOICE = range(len(KINDS))
_SETTLED = 0.99  # from this probability of keeping a slot, nothing else is looked at
_UNLIKELY = math.log(0.005)
_SPAN_TOKENS = 24

Way = tuple[float, Value]  # a value, and the probability of one way to it


class Decider:
    def __init__(self, slots: Sequence[Slot], spellings: Mapping[str, Mapping[str, str]]) -> None:
        self._slots, self._spellings = slots, spellings
        self._first_choice = list(accumulate((len(slot.choices) for slot in slots), initial=1))

    def state_after(self, step: Step, outputs: Sequence[np.ndarray]) -> dict[str, Value]:
        """`outputs` are the model's for this step alone."""
        state, kinds = dict(step.state), np.exp(outputs[0][: len(step.slots)])
        for column in np.flatnonzero(kinds[:, _KEEP] < _SETTLED).tolist():
            name = self._slots[step.slots[column]].name
            if name not in state and kinds[column, _KEEP] > 0.5:  # no value can be likelier
                continue
            ways = self._ways(step, column, *(each[column] for each in outputs))
            now = step.context[-1].said.turn.position
            if chosen := _likeliest(state.pop(name, None), kinds[column], ways, now):
                state[name] = chosen
        return dict(sorted(state.items()))

    def _ways(self, step: Step, column: int, *outputs: np.ndarray) -> Iterator[Way]:
        kinds, starts, ends, others, choices = outputs
        index, now = step.slots[column], step.context[-1].said.turn.position
        slot, first = self._slots[index], self._first_choice[index]
        spellings = self._spellings.get(slot.name, {})
        found = [(kinds[_DONTCARE], DONTCARE, 1.0, now, "choice")]
        for log_p, text, source, role in _spans(step, kinds[_SPAN] + starts, ends):
            found.append((log_p, spellings.get(folded(text), text), 1.0, source, role))
        for other in np.flatnonzero(kinds[_SLOT] + others[: len(step.slots)] > _UNLIKELY).tolist():
            lent = step.state.get(self._slots[step.slots[other]].name)
            if lent and other != column:
                log_p = kinds[_SLOT] + others[other]
                found.append((log_p, as_text(lent.value), lent.confidence, lent.source, "slot"))
        listed = kinds[_CHOICE] + choices[first : first + len(slot.choices)]
        for at in np.flatnonzero(listed > _UNLIKELY).tolist():
            said = _mention(step, slot.choices[at]) if slot.type != "bool" else None
            found.append((listed[at], slot.choices[at], 1.0, *(said or (now, "choice"))))
        for log_p, text, trust, source, origin in found:
            if (value := slot.typed(text)) is not None:
                yield math.exp(log_p), Value(value, trust, now, source, origin)


def _spans(
    step: Step, starts: np.ndarray, ends: np.ndarray
) -> Iterator[tuple[float, str, int, str]]:
    """Likely runs of whole words within one turn: log-probability, words, position and role."""
    offsets = step.starts()
    for first in np.flatnonzero(starts[: offsets[-1]] > _UNLIKELY).tolist():
        number = int(np.searchsorted(offsets, first, "right")) - 1
        (turn, _, spans), offset = step.context[number].said, offsets[number]
        joint = starts[first] + ends[first : min(first + _SPAN_TOKENS, offset + len(spans))]
        for more in np.flatnonzero(joint > _UNLIKELY).tolist():
            start, end = spans[first - offset][0], spans[first - offset + more][1]
            while start > 0 and _joined(turn.text[start - 1 : start + 1]):
                start -= 1
            while end < len(turn.text) and _joined(turn.text[end - 1 : end + 1]):
                end += 1
            yield float(joint[more]), turn.text[start:end], turn.position, turn.role


def _mention(step: Step, choice: str) -> tuple[int, str] | None:
    """The position and role of the latest turn shown that has these very words."""
    for (turn, _, spans), _, _ in reversed(step.context):
        if spans and any(Words(turn.text[spans[0][0] :]).find(folded(choice))):
            return turn.position, turn.role
    return None


def _joined(pair: str) -> bool:
    """Whether two characters are of one word. From U+2E80 on, scripts have no spaces."""
    return pair.isalnum() and max(pair) < "\u2e80"


def _likeliest(
    held: Value | None, kinds: np.ndarray, ways: Iterator[Way], now: int
) -> Value | None:
    """The ways to one value add up. A copy is no surer than the value that it copies."""
    by_value: dict[str | None, list[Way]] = {}
    for way in ways:
        by_value.setdefault(folded(as_text(way[1].value)), []).append(way)
    totals = {key: sum(p for p, _ in each) for key, each in by_value.items()}
    totals[None] = float(kinds[_DELETE])
    old = folded(as_text(held.value)) if held else None
    totals[old] = totals.get(old, 0) + float(kinds[_KEEP])
    key = max(totals, key=totals.__getitem__)
    if key is None:
        return None
    found = by_value.get(key, [])
    if held and key == old:
        again = sum(p for p, way in found if (way.source, way.origin) == (now, "user"))
        if again > 0.5:
            return Value(held.value, _rounded(totals[key]), now, now, "user")
        return replace(held, confidence=min(held.confidence, _rounded(totals[key])))
    confidence = _rounded(sum(p * way.confidence for p, way in found))
    return replace(max(found, key=lambda way: way[0])[1], confidence=confidence)


def _rounded(probability: float) -> float:
    return min(round(probability, 2), 1.0)
