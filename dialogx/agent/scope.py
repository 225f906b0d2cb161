"""The first pass: a rough score for every passage, which picks those that are measured in full.

Up to WHOLE passages, all are. Beyond, the second pass costs the same at any length.
"""

import math

import numpy as np

from dialogx.agent.encoder import Query
from dialogx.agent.lexical import bm25
from dialogx.agent.memory import Memory, products
from dialogx.core import cues
from dialogx.core.dates import nearness_to_date
from dialogx.core.settings import MOST_TURNS
from dialogx.core.words import all_words

WHOLE = 1024  # passages
_CANDIDATES, _SAMPLE = 128, 192
_GOLDEN = (math.sqrt(5) - 1) / 2  # steps of this share fall in with no rhythm of a chat


def standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean()
    return centred / (math.sqrt(np.einsum("p,p", centred, centred) / len(values)) + 1e-5)


class Scope:
    """Its arrays are by passage, but for `rows`, the chosen passages, and their `shares`."""

    def __init__(self, memory: Memory, query: Query, whole: bool = False) -> None:
        self.said, self.asked = set(all_words(query.text)), cues.style(query.text)
        self.named = np.array(
            [bool(name and self.said & set(all_words(name))) for _, name in memory.speakers]
        )
        role = "assistant" if cues.recalls_a_reply(query.text) else "user"
        addressed = np.array([each == role for each, _ in memory.speakers])
        meant = self.named | (addressed & (self.asked.myself or not self.named.any()))
        self.meant = meant[memory.speaker.values]
        self.products = products(memory.directions.values, query.vector[None])[:, 0]
        self.cosine = standard(self.products)
        self.overlap = bm25(memory, query.stems)
        self.evidence = np.maximum(0.8 * self.cosine + 2 * self.overlap.total, 0)
        self.rough = self.evidence + np.float32(1.5) * self.meant
        self.rough[1:] += 0.3 * self.evidence[:-1]
        self.date = nearness_to_date(query.text, memory.days.values)

        count = len(self.rough)
        self.rows = self._sample = np.arange(0)
        if whole or count <= WHOLE:
            self.widen(np.arange(count))
            return
        promise = self.rough + 3 * self.date[0] if self.date else self.rough
        likeliest = np.argpartition(promise, -_CANDIDATES)[-_CANDIDATES:]
        answers = np.minimum(likeliest + 1, count - 1)
        latest = np.arange(memory.starts.values[-MOST_TURNS:][0], count)
        chosen = np.concatenate([likeliest, answers, latest])
        self._sample = np.setdiff1d((np.arange(_SAMPLE) * _GOLDEN % 1 * count).astype(int), chosen)
        self.widen(np.concatenate([chosen, self._sample]))

    def widen(self, passages: np.ndarray) -> bool:
        """Choose these too. Returns whether any is new."""
        before, self.rows = len(self.rows), np.union1d(self.rows, passages)
        # How much of the chat each row stands for. The sample stands in for all that is left out.
        self.shares = np.full(len(self.rows), 1 / len(self.rough))
        left_out = (1 - self.shares.sum()) / max(len(self._sample), 1)
        self.shares[self.rows.searchsorted(self._sample)] += left_out
        return len(self.rows) > before

    def mean(self, values: np.ndarray) -> float:
        """Over the whole chat, of values by row."""
        return float((values * self.shares).sum())

    def standard(self, values: np.ndarray) -> np.ndarray:
        centred = values - self.mean(values)
        return centred / (math.sqrt(self.mean(centred * centred)) + 1e-5)

    def beside(self, values: np.ndarray, offset: int) -> np.ndarray:
        """For each row, the value of the passage that is `offset` after it, or 0."""
        at = self.rows + offset
        return values.take(at, -1, mode="clip") * (at >= 0 if offset < 0 else at < values.shape[-1])
