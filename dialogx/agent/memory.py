"""One conversation's turns, indexed in memory so that a new turn adds only its own cost."""

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dialogx.agent.encoder import Encoded, spoken
from dialogx.agent.relevance import Reading, Relevance
from dialogx.core.cues import Style, signals_change, style
from dialogx.core.turns import Turn
from dialogx.core.words import passages, stems

_ONE_THREAD = 2**18  # multiplications; for more, OpenBLAS wakes a pool that slows ONNX Runtime's
_PAUSE = 3 / 24  # days of silence that end a sitting


def products(rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """[rows, size] by [vectors, size], giving [rows, vectors]."""
    columns, step = np.ascontiguousarray(vectors.T), max(_ONE_THREAD // max(vectors.size, 1), 1)
    result = np.empty((len(rows), len(vectors)), np.float32)
    for start in range(0, len(rows), step):
        np.matmul(rows[start : start + step], columns, out=result[start : start + step])
    return result


class Column:
    """An array that grows at its end in constant time."""

    def __init__(self, dtype: type, *shape: int) -> None:
        self._store: np.ndarray = np.empty((0, *shape), dtype)
        self.values = self._store

    def extend(self, rows: Sequence[Any] | np.ndarray) -> None:
        used, needed = len(self.values), len(self.values) + len(rows)
        if needed > len(self._store):
            self._store = np.empty((needed * 3 // 2, *self._store.shape[1:]), self._store.dtype)
            self._store[:used] = self.values
        self._store[used:needed] = rows
        self.values = self._store[:needed]


class Memory:
    """Most turns are one passage. A long turn is several, and each is scored on its own."""

    def __init__(self, relevance: Relevance) -> None:
        self._relevance = relevance
        self.state, self.state_position = relevance.start, 0  # the GRU's, after that turn
        self.covered = 0  # every recallable turn up to this position is here
        self.speakers: dict[tuple[str, str | None], int] = {}  # (role, name) -> its number
        # By turn:
        self.turns: list[Turn] = []
        self.starts = Column(np.intp)  # the index of its first passage
        self.keys = Column(np.float32, relevance.spec.attention_size)
        # By passage:
        self.owners = Column(np.intp)  # the index of its turn
        self.speaker = Column(np.intp)
        self.directions = Column(np.float32, relevance.spec.size)  # vectors of length 1
        self.shares = Column(np.float32)  # of its direction in its turn's vector
        self.texts: list[str] = []
        self.codes: list[np.ndarray] = []
        self.lengths = Column(np.float32)  # in content words
        self._styles = Column(np.float32, len(Style._fields))
        self.days = Column(np.float64)  # since 1970; NaN if its turn has no time
        self.total = np.zeros(relevance.spec.size)  # of the directions
        self.novelty = Column(np.float32)  # log(1 + its stems that no earlier passage has)
        self.changing = Column(np.int8)
        self.sitting = Column(np.intp)
        self._spans = Column(np.intp, 2)  # of `_stems`: its first, and how many
        self._words = 0
        # By sitting:
        self.opens = Column(np.intp)  # the index of its first passage
        # By stem: passage index, count, passage index, count, ...
        self.postings: dict[str, array[int]] = {}
        self._numbers: dict[str, int] = {}
        self._holders = Column(np.int32)  # by a stem's number, how many passages have it
        self._stems = Column(np.int32)  # the numbers of each passage's, end to end

    def extend(self, turns: Sequence[Turn], encoded: Sequence[Encoded]) -> None:
        seen = sum(turn.position <= self.state_position for turn in turns)
        vectors = np.array([each.vector for each in encoded])
        self.state, keys = self._relevance.advance(self.state, vectors, seen)
        self.keys.extend(keys)
        directions = np.concatenate([each.vectors for each in encoded], dtype=np.float32)
        norms, counts = np.linalg.norm(directions, axis=1), [len(each.codes) for each in encoded]
        self.directions.extend(directions / norms[:, None])
        self.total += self.directions.values[-len(norms) :].sum(0, dtype=float)
        self.shares.extend(norms / np.repeat(counts, counts))

        starts, owners, speakers, lengths, texts, firsts, spans = [], [], [], [], [], [], []
        numbers: list[int] = []
        for turn, each in zip(turns, encoded, strict=True):
            starts.append(len(self.codes))
            speaker = self.speakers.setdefault((turn.role, turn.name), len(self.speakers))
            for passage, codes in zip(passages(turn.text), each.codes, strict=True):
                found, known = Counter(stems(spoken(passage, turn.name))), len(self._numbers)
                spans.append((len(self._stems.values) + len(numbers), len(found)))
                for stem, count in found.items():
                    numbers.append(self._numbers.setdefault(stem, len(self._numbers)))
                    self.postings.setdefault(stem, array("i")).extend((len(self.codes), count))
                firsts.append(len(self._numbers) - known)
                self.codes.append(codes)
                owners.append(len(self.turns))
                speakers.append(speaker)
                lengths.append(found.total())
                texts.append(passage)
            self.turns.append(turn)
        self.texts += texts
        self.starts.extend(starts)
        self.owners.extend(owners)
        self.speaker.extend(speakers)
        self.lengths.extend(lengths)
        self._styles.extend(list(map(style, texts)))
        days = [turn.time.timestamp() / 86_400 if turn.time else np.nan for turn in turns]
        self._extend_time(np.repeat(days, counts))
        self.novelty.extend(np.log1p(firsts))
        self._words += sum(lengths)
        self._spans.extend(spans)
        self._stems.extend(numbers)
        self._holders.extend([0] * sum(firsts))
        np.add.at(self._holders.values, np.array(numbers, np.intp), 1)
        self.changing.extend(list(map(signals_change, texts)))
        self.state_position = max(self.state_position, turns[-1].position)

    @property
    def usual_length(self) -> float:
        return self._words / len(self.codes)

    def style(self, rows: np.ndarray | slice) -> Any:
        """A Style whose fields are arrays, for these passages."""
        return Style(*self._styles.values[rows].T)

    def mentions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each stem of each of these passages: its row, and how many passages have the stem."""
        firsts, counts = self._spans.values[rows].T
        row = np.repeat(np.arange(len(rows)), counts)
        places = np.arange(len(row)) + (firsts + counts - counts.cumsum())[row]
        return row, self._holders.values[self._stems.values[places]]

    def reader(self, vector: np.ndarray) -> Callable[[int], Reading]:
        """What the GRU makes of `vector` now, over so many of the latest turns."""
        state, keys = self.state, self.keys.values
        return lambda turns: self._relevance.read(state, vector, keys[-turns:])

    def _extend_time(self, days: np.ndarray) -> None:
        known = len(self.days.values)
        opens = np.diff(days, prepend=self.days.values[-1] if known else np.nan) > _PAUSE
        opens[0] |= not known
        self.sitting.extend(len(self.opens.values) - 1 + opens.cumsum())
        self.opens.extend(known + np.flatnonzero(opens))
        self.days.extend(days)
