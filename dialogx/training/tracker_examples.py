"""Labelled chats as the tracker's steps, with every way in which each label can be reached."""

import random
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dialogx.agent.tracking.inputs import Inputs, Said, Step, show
from dialogx.core.slots import DONTCARE, KINDS, Value, as_text
from dialogx.core.spelling import Words, folded_label
from dialogx.core.turns import Turn
from dialogx.training.mentions import Spellings

_LONGEST_CHAT = 48  # turns; a longer one is cut up
_MENTIONS = 4  # of one value in a context: the latest
_SLOTS = 40  # of a larger schema, a chat is shown its own groups and others up to this many
_MISSED = 0.06  # the chance that a recent value is left out of the state, to be found again


class Example(NamedTuple):
    said: list[Said]
    words: list[Words]
    states: dict[int, tuple[dict[str, Value], dict[str, Value]]]  # index -> before and after

    @property
    def tokens(self) -> int:
        return sum(len(each.ids) + 2 for each in self.said)


class Examples:
    """`taught` are the slots that the training chats have labels for."""

    def __init__(self, inputs: Inputs, spellings: Spellings, taught: Container[str]) -> None:
        self._inputs, self._slots = inputs, inputs.slots
        self._taught = {slot.group or slot.name for slot in self._slots if slot.name in taught}
        self._aliases: dict[tuple[str, str], list[str]] = defaultdict(list)
        for name, table in spellings.items():
            for said, label in table.items():
                self._aliases[name, folded_label(label)].append(said)
        listed = [(at, value) for at, slot in enumerate(self._slots) for value in slot.choices]
        self._choices = {(at, folded_label(v)): n for n, (at, v) in enumerate(listed, 1)}

    def of(self, turns: Sequence[Turn]) -> Iterator[Example]:
        state: dict[str, Value] = {}
        for first in range(0, len(turns), _LONGEST_CHAT):
            lead = min(first, 3)  # turns that are only context
            part, states = turns[first - lead : first + _LONGEST_CHAT], {}
            for at, turn in enumerate(part):
                if at >= lead and turn.state is not None:
                    before, state = state, _after(state, turn.state, turn.position)
                    states[at] = before, state
            if states:
                words = [Words(turn.text) for turn in part]
                yield Example(list(map(self._inputs.said, part)), words, states)

    def arrays(self, batch: Sequence[Example], chance: random.Random | None) -> list[np.ndarray]:
        """The model's inputs, and then the targets. Without `chance`: last-4, and true states."""
        steps, goals, whole = [], [], bool(chance and chance.random() < 0.15)
        for example in batch:
            slots = self._tracked(example, chance or random.Random(0))
            for at, (before, after) in example.states.items():
                indices = range(at + 1) if whole else _context(at, chance)
                state = _with_misses(before, example.said[at].turn.position, chance)
                steps.append(Step(show(example.said.__getitem__, indices, at), state, slots))
                goals.append(([example.words[index] for index in indices], after))
        inputs = self._inputs.arrays(steps)
        shape = inputs["slots"].shape
        targets = [
            np.zeros((*shape, KINDS.index("span")), bool),
            np.full((*shape, _MENTIONS, 2), -1),
            np.zeros((*shape, shape[1]), bool),
            np.full(shape, -1),
        ]
        for row, (step, goal) in enumerate(zip(steps, goals, strict=True)):
            self._mark(step, *goal, *(each[row] for each in targets))
        return [*inputs.values(), *targets]

    def _mark(self, step: Step, words: list[Words], after: dict[str, Value], *out: Any) -> None:
        kinds, spans, lenders, choices = out
        now, recent = step.context[-1].said.turn.position, step.starts()[-3:][0]
        held = np.array([_key(step.state.get(self._slots[at].name)) for at in step.slots], object)
        for column, index in enumerate(step.slots):
            name = self._slots[index].name
            key = _key(after.get(name))
            kinds[column] = held[column] == key, key is None and bool(held[column]), key == DONTCARE
            if key and key != DONTCARE:
                found = sorted(_spans(step, words, {key, *self._aliases.get((name, key), ())}))
                lenders[column, : len(held)] = held == key
                lenders[column, column] = False
                is_copy = lenders[column].any() and key not in ("yes", "no")
                if is_copy and after[name].since == now and not (found and found[-1][0] >= recent):
                    continue  # left a choice, the model guesses from the list and never copies
                for number, span in enumerate(found[-_MENTIONS:]):
                    spans[column, number] = span
                choices[column] = self._choices.get((index, key), -1)

    def _tracked(self, example: Example, chance: random.Random) -> list[int]:
        if len(self._slots) <= _SLOTS:
            return list(range(len(self._slots)))
        used = {name for _, after in example.states.values() for name in after}
        own = {slot.group or slot.name: slot.family for slot in self._slots if slot.name in used}
        groups: dict[str, list[int]] = defaultdict(list)
        for at, slot in enumerate(self._slots):
            group = slot.group or slot.name
            is_twin = slot.family and slot.family in own.values()  # the words would suit both
            if group in own or (group in self._taught and not is_twin):
                groups[group].append(at)
        tracked = [at for group in own for at in groups.pop(group)]
        for other in chance.sample(list(groups.values()), len(groups)):
            if tracked and len(tracked) + len(other) > _SLOTS:
                break
            tracked += other
        return tracked


def _after(before: dict[str, Value], labels: dict[str, Any], position: int) -> dict[str, Value]:
    return {
        name: before[name]
        if name in before and before[name].value == label
        else Value(label, 1.0, position, position, "given")
        for name, label in labels.items()
    }


def _context(at: int, chance: random.Random | None) -> list[int]:
    """Last-4, or last-2 and any two: the tracker must not depend on one scorer's habits."""
    if chance is None or chance.random() < 0.35:
        return list(range(max(at - 3, 0), at + 1))
    older = sorted(range(at - 1), key=lambda index: chance.expovariate(1 / (at - index)))
    return [*sorted(older[:2]), *range(max(at - 1, 0), at + 1)]


def _with_misses(
    state: dict[str, Value], now: int, chance: random.Random | None
) -> dict[str, Value]:
    return {
        name: held
        for name, held in state.items()
        if chance is None or now - held.since > 4 or chance.random() > _MISSED
    }


def _key(held: Value | None) -> str | None:
    return folded_label(as_text(held.value)) if held else None


def _spans(step: Step, words: list[Words], keys: set[str]) -> Iterator[tuple[int, int]]:
    """First and last tokens, by their places in the context."""
    for (said, _, _), each, offset in zip(step.context, words, step.starts(), strict=False):
        for start, end in (span for key in keys for span in each.find(key)):
            if said.spans and start >= said.spans[0][0]:
                first = bisect_right(said.spans, start, key=lambda span: span[1])
                last = bisect_left(said.spans, end, key=lambda span: span[0]) - 1
                yield offset + first, offset + last
