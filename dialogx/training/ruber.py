"""Training BERT-RUBER: tell each real reply from one drawn at random."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dialogx.models.pretrained import encoder_spec
from dialogx.models.ruber import Ruber, query, save_ruber
from dialogx.training.checkpoint import digest
from dialogx.training.data import Sources, Vectors, read_splits
from dialogx.training.loop import Schedule

SCHEDULE = Schedule(epochs=4, learning_rate=2e-3, least_batches=200)
_ROWS = 256


class _Pair(NamedTuple):
    """Rows of the table of vectors."""

    first: int  # of the chat
    reply: int
    other: int  # the negative in validation; training draws a new one each time


class RuberTask:
    name = "ruber"

    def __init__(self, encoder: str, sources: Sources, out: Path) -> None:
        splits = read_splits(sources, every_turn=True)
        self._vectors = vectors = Vectors(encoder, encoder_spec(encoder), out)
        self.identity = digest(vectors.identity, splits)
        self.loss_weights = {"loss": 1.0, "accuracy": 0.0}
        self.paces: dict[str, float] = {}
        self.batches: dict[str, list[list[_Pair]]] = {}
        rows: list[np.ndarray] = []
        draw, replies = random.Random(0), {}
        for split, chats in splits.items():
            places = []
            for chat in vectors.of(chats):
                places += [(len(rows), len(rows) + at) for at in range(1, len(chat))]
                rows += [turn.vector for turn in chat]
            draw.shuffle(places)
            replies[split] = [reply for _, reply in places]
            pairs = [_Pair(*place, draw.choice(replies[split])) for place in places]
            self.batches[split] = [pairs[at : at + _ROWS] for at in range(0, len(pairs), _ROWS)]
        self._table, self._replies = np.array(rows), np.array(replies["train"])
        self.model = Ruber(vectors.encoder.spec.size)
        spread, mean = torch.std_mean(torch.from_numpy(self._table[self._replies]), 0, correction=0)
        self.model.mean.copy_(mean)
        self.model.spread.copy_(spread + 1e-3)

    def collate(self, batch: list[_Pair]) -> Sequence[Tensor]:
        others = np.array([pair.other for pair in batch])
        if self.model.training:
            others = self._replies[torch.randint(len(self._replies), others.shape).numpy()]
        queries = np.array([query(self._table[pair.first : pair.reply]) for pair in batch])
        real = self._table[[pair.reply for pair in batch]]
        return [torch.from_numpy(each) for each in (queries, real, self._table[others])]

    def save(self, out: Path) -> None:
        save_ruber(self.model, out, self._vectors.source, self._vectors.identity)
