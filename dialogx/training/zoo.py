"""Training a zoo model: every reply, from the turns before it."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dialogx.agent.replay import reply_positions
from dialogx.core.turns import Message
from dialogx.core.vocabulary import PAD, Vocabulary
from dialogx.core.zoo import Size
from dialogx.models.zoo.model import ZooModel, save_zoo
from dialogx.training.checkpoint import digest
from dialogx.training.data import Sources, read_splits
from dialogx.training.loop import Schedule

# Table 3. The small size is for runs of an epoch or two, which that rate would hardly begin.
_PAPER = Schedule(100, 1e-4, validate_every=10**9, clip=3.0, decay=1e-6, patience=10)
_SCHEDULES = {
    "paper": _PAPER,
    "small": replace(_PAPER, epochs=2, learning_rate=8e-3, patience=None),
}


class Example(NamedTuple):
    history: list[list[int]]
    reply: list[int]


class ZooTask:
    name = "zoo"

    def __init__(self, arch: str, size: Size, sources: Sources, every_turn: bool = True) -> None:
        splits = read_splits(sources, every_turn, personas=True)
        texts = (turn.text for chat in splits["train"] for turn in chat)
        vocabulary = Vocabulary.of(texts, size.vocabulary)
        self.identity = digest(arch, size, splits, every_turn)
        self.loss_weights = {"loss": 1.0}
        self.paces: dict[str, float] = {}
        self.batches = {
            split: _batches(_examples(chats, vocabulary, size, every_turn), size.batch)
            for split, chats in splits.items()
        }
        self.model = ZooModel(arch, size, vocabulary)
        said = [token for batch in self.batches["train"] for each in batch for token in each.reply]
        counts = torch.tensor(said).bincount(minlength=len(vocabulary.words)) + 1
        self.model.unigram.copy_((counts / counts.sum()).log())
        self.model.output.bias.data.copy_(self.model.unigram)  # saves the first hundred updates

    def collate(self, batch: list[Example]) -> Sequence[Tensor]:
        return collate(batch)

    def save(self, out: Path) -> None:
        save_zoo(self.model, out)


def collate(batch: Sequence[Example]) -> list[Tensor]:
    ordered = sorted(batch, key=lambda each: -len(each.reply))
    columns = [list(chain(*each.history)) for each in ordered], [each.reply for each in ordered]
    return [pad_sequence(list(map(torch.tensor, rows)), True, PAD) for rows in columns]


def zoo_schedule(
    size: str,
    epochs: float | None,
    updates: int | None,
    rate: float | None,
    seed: int,
    deadline: float,
) -> Schedule:
    """The size's own, but for what is given."""
    usual = _SCHEDULES[size]
    return replace(
        usual,
        epochs=0 if updates else epochs or usual.epochs,
        least_batches=updates or 0,
        learning_rate=rate or usual.learning_rate,
        seed=seed,
        deadline=deadline,
    )


def _examples(
    chats: list[list[Message]], vocabulary: Vocabulary, size: Size, every_turn: bool
) -> list[Example]:
    examples = []
    for chat in chats:
        turns = [vocabulary.encode(turn.text, size.words) for turn in chat]
        examples += [
            Example(turns[max(at - 1 - size.turns, 0) : at - 1], turns[at - 1])
            for at in sorted(reply_positions(chat, every_turn))
        ]
    return examples


def _batches(examples: list[Example], rows: int) -> list[list[Example]]:
    """Histories of like shape together. Every variant gets the same batches."""
    random.Random(0).shuffle(examples)
    examples.sort(key=lambda each: (len(each.history), sum(map(len, each.history))))
    return [examples[start : start + rows] for start in range(0, len(examples), rows)]
