"""One conversation's turns, indexed in memory so that a new turn adds only its own cost."""

from array import array
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dialogx.agent.encoder import Encoded, spoken
from dialogx.agent.relevance import Reading, Relevance
from dialogx.core.turns import Turn
from dialogx.core.words import about_whom, asking_share, passages, signals_change, stems


class Column:
    """An array that grows at its end in constant time."""

    def __init__(self, dtype: type, *shape: int) -> None:
        self._store: np.ndarray = np.empty((0, *shape), dtype)
        self.values = self._store

    def extend(self, rows: Sequence[float] | np.ndarray) -> None:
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
        self.asking = Column(np.float32)
        self.about = Column(np.int8)
        self.changing = Column(np.int8)
        # By stem: passage index, count, passage index, count, ...
        self.postings: dict[str, array[int]] = {}

    def extend(self, turns: Sequence[Turn], encoded: Sequence[Encoded]) -> None:
        seen = sum(turn.position <= self.state_position for turn in turns)
        vectors = np.array([each.vector for each in encoded])
        self.state, keys = self._relevance.advance(self.state, vectors, seen)
        self.keys.extend(keys)
        directions = np.concatenate([each.vectors for each in encoded], dtype=np.float32)
        norms, counts = np.linalg.norm(directions, axis=1), [len(each.codes) for each in encoded]
        self.directions.extend(directions / norms[:, None])
        self.shares.extend(norms / np.repeat(counts, counts))

        starts, owners, speakers, lengths, texts = [], [], [], [], []
        for turn, each in zip(turns, encoded, strict=True):
            starts.append(len(self.codes))
            speaker = self.speakers.setdefault((turn.role, turn.name), len(self.speakers))
            for passage, codes in zip(passages(turn.text), each.codes, strict=True):
                found = stems(spoken(passage, turn.name))
                for stem, count in Counter(found).items():
                    self.postings.setdefault(stem, array("i")).extend((len(self.codes), count))
                self.codes.append(codes)
                owners.append(len(self.turns))
                speakers.append(speaker)
                lengths.append(len(found))
                texts.append(passage)
            self.turns.append(turn)
        self.texts += texts
        self.starts.extend(starts)
        self.owners.extend(owners)
        self.speaker.extend(speakers)
        self.lengths.extend(lengths)
        self.asking.extend(list(map(asking_share, texts)))
        self.about.extend(list(map(about_whom, texts)))
        self.changing.extend(list(map(signals_change, texts)))
        self.state_position = max(self.state_position, turns[-1].position)

    def read(self, vector: np.ndarray) -> Reading:
        return self._relevance.read(self.state, vector, self.keys.values)
