"""What the tracker reads. Training and serving both lay it out here.

BERT reads one exchange at a time: an assistant's turn and the user's answer. Each slot then reads
the tokens of the selected turns. So training encodes a chat once, and not once for every turn.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dialogx.core.slots import AGES, DISTANCES, Slot, State, as_text
from dialogx.core.turns import Turn

TURN_TOKENS = 160  # of a longer turn, the last ones
_VALUE_TOKENS = 8
_ROW_TOKENS = 96  # attention is quadratic in a row


class Said(NamedTuple):
    turn: Turn
    ids: tuple[int, ...]
    spans: list[tuple[int, int]]  # each token's characters


class Shown(NamedTuple):
    said: Said
    exchange: tuple[tuple[int, ...], tuple[int, ...]]  # the assistant's tokens, and the user's
    distance: int


class Step(NamedTuple):
    context: list[Shown]  # in time order; the last is the message
    state: State  # before the message
    slots: Sequence[int]  # which of the schema's are tracked

    def starts(self) -> list[int]:
        """Where each turn's tokens begin in the context. A [SEP] closes each."""
        return np.cumsum([0, *(len(each.said.ids) + 1 for each in self.context)]).tolist()


def show(said: Callable[[int], Said], indices: Iterable[int], message: int) -> list[Shown]:
    """The turns at `indices`, each with the other half of its exchange."""
    context = []
    for at in indices:
        own = said(at)
        is_user = own.turn.role == "user"
        beside = at - 1 if is_user else at + 1
        other = said(beside) if 0 <= beside <= message else own
        half = other.ids if other.turn.role != own.turn.role else ()
        context.append(Shown(own, (half, own.ids) if is_user else (own.ids, half), message - at))
    return context


class Inputs:
    def __init__(self, tokenizer: Any, slots: Sequence[Slot]) -> None:
        self.slots, self._tokenizer = slots, tokenizer
        self._first, self._last = tokenizer.encode("").ids

    def said(self, turn: Turn) -> Said:
        skipped = max(len(turn.text) - 20 * TURN_TOKENS, 0)
        encoding = self._tokenizer.encode(turn.text[skipped:], add_special_tokens=False)
        spans = [(skipped + start, skipped + end) for start, end in encoding.offsets[-TURN_TOKENS:]]
        return Said(turn, tuple(encoding.ids[-TURN_TOKENS:]), spans)

    def arrays(self, steps: Sequence[Step]) -> dict[str, np.ndarray]:
        """The arguments of `TrackerModel.forward`. -1 pads."""
        exchanges = dict.fromkeys(each.exchange for step in steps for each in step.context)
        rows, offsets = self._packed(list(exchanges))
        tokens = np.zeros((len(steps), max(step.starts()[-1] for step in steps), 2), np.int64) - 1
        slots = np.full((len(steps), max(len(step.slots) for step in steps)), -1, np.int64)
        ages = np.zeros_like(slots)
        values = np.full((*slots.shape, _VALUE_TOKENS), -1, np.int64)
        for row, step in enumerate(steps):
            for start, (said, exchange, distance) in zip(step.starts(), step.context, strict=False):
                first = offsets[exchange] + 1 + (said.turn.role == "user") * (len(exchange[0]) + 1)
                place = tokens[row, start : start + len(said.ids) + 1]
                place[:, 0] = np.arange(first, first + len(place))
                place[:, 1] = min(distance, DISTANCES - 1)
            slots[row, : len(step.slots)] = step.slots
            now = step.context[-1].said.turn.position
            for column, index in enumerate(step.slots):
                if held := step.state.get(self.slots[index].name):
                    ages[row, column] = min(max((now - held.since + 1) // 2, 1), AGES - 1)
                    text = as_text(held.value)[: 20 * _VALUE_TOKENS]
                    ids = self._tokenizer.encode(text, add_special_tokens=False).ids[:_VALUE_TOKENS]
                    values[row, column, : len(ids)] = ids
        return {"rows": rows, "tokens": tokens, "slots": slots, "ages": ages, "values": values}

    def _packed(self, exchanges: list[Any]) -> tuple[np.ndarray, dict[Any, int]]:
        """Exchanges end to end in rows, so that little is padding, and where each begins.

        For each token: its id, its place in its exchange, its speaker, and the exchange's number.
        """
        exchanges.sort(key=lambda each: -sum(map(len, each)))
        lengths = [sum(map(len, each)) + 3 for each in exchanges]
        width = sum(lengths) if sum(lengths) <= 2 * _ROW_TOKENS else max(lengths[0], _ROW_TOKENS)
        rows, offsets = np.zeros((len(exchanges), width, 4), np.int64), {}
        used = np.zeros(len(exchanges), int)
        for number, ((asked, answered), length) in enumerate(zip(exchanges, lengths, strict=True)):
            row = int((used + length <= width).argmax())
            place = rows[row, used[row] : used[row] + length]
            place[:, 0] = (self._first, *asked, self._last, *answered, self._last)
            place[:, 1] = np.arange(length)
            place[len(asked) + 2 :, 2] = 1
            place[:, 3] = number + 1
            offsets[asked, answered] = row * width + int(used[row])
            used[row] += length
        return rows[: np.count_nonzero(used)], offsets
