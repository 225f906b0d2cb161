"""Word attention beside the plain form of its equations, with the same random weights.

python -m benchmarks.word_attention [--size paper]
"""

import argparse
import copy
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dialogx.agent.zoo import Zoo
from dialogx.core.vocabulary import END, PAD, Vocabulary
from dialogx.core.zoo import SIZES
from dialogx.export.zoo import export_zoo
from dialogx.models.zoo.model import ZooModel, save_zoo
from dialogx.models.zoo.parts import Scorer, weighted
from dialogx.models.zoo.readers import Hierarchical, Look, Memory
from dialogx.training.zoo import Example, collate

WORDS = ["<pad>", "<unk>", "<end>", *(f"w{number}" for number in range(5997))]


class Plain(Hierarchical):
    """Section 2.2 as written: at each step, a turn at a time, v . tanh(W [s; h]) on each word."""

    def forward(self, tokens: Tensor, embedded: Tensor) -> tuple[Memory, Tensor]:
        memory, summary = super().forward(tokens, embedded)
        split = {"turns": memory["turns"]}
        for turn, owned in enumerate(memory["owned"].unbind(1)):
            rows = [words[real] for words, real in zip(memory["words"], owned, strict=True)]
            split[f"words {turn}"] = words = torch.nn.utils.rnn.pad_sequence(rows, True)
            split[f"mask {turn}"] = torch.arange(words.shape[1]) < owned.sum(1, keepdim=True)
        return split, summary

    def look(self, memory: Memory, state: Tensor) -> Look:
        mask = memory["turns"]
        pooled = [
            _attend(self.pooling, state, memory[f"words {turn}"], memory[f"mask {turn}"])
            for turn in range(mask.shape[1])
        ]
        states = self.context(torch.cat(pooled, 1), mask)[0]
        return self.focus(self.focus.prepare(states, mask), state)[0], {}


def _attend(scorer: Scorer, state: Tensor, words: Tensor, mask: Tensor) -> Tensor:
    both = torch.cat([state[:, None].expand_as(words), words], -1)
    weight = torch.cat([scorer.query.weight, scorer.key.weight], 1)
    scores = torch.nn.functional.linear(both, weight, scorer.query.bias).tanh() @ scorer.v
    return weighted(scores[:, None], mask[:, None], words)[0]


def plain_form(model: ZooModel) -> ZooModel:
    twin = copy.deepcopy(model)
    twin.reader.__class__ = Plain
    return twin


def examples(rows: int, turns: int) -> list[Example]:
    """Turns of 14 words on average, like DailyDialog's, in histories of one length."""
    random = np.random.default_rng(0)

    def turn(length: int) -> list[int]:
        return [*random.integers(END + 1, len(WORDS), length).tolist(), END]

    lengths = random.gamma(2.5, 5.5, turns).astype(int).clip(2, 40)
    return [Example(list(map(turn, random.permutation(lengths))), turn(14)) for _ in range(rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="paper")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    torch.manual_seed(0)
    fast = ZooModel("hred+wa", SIZES[given.size], Vocabulary(WORDS)).eval()
    plain = plain_form(fast)
    with tempfile.TemporaryDirectory() as scratch:
        save_zoo(fast, Path(scratch))
        export_zoo(Path(scratch), Path(scratch) / "bundle", lambda _: None)
        zoo = Zoo(Path(scratch) / "bundle")
    print("| Job | Turns | Plain, ms | dialogx, ms | Times as fast | Largest difference |")
    for job, rows in ("a reply in PyTorch", 1), ("a reply, served", 1), ("a training step", 16):
        for turns in 5, 10:
            batch = examples(rows, turns)
            runs = [_in_torch(model, batch, rows > 1) for model in (plain, fast)]
            if "served" in job:
                runs[1] = _served(zoo, batch[0])
            difference = np.abs(runs[0]() - runs[1]()).max()
            times = [[_milliseconds(run) for run in runs] for _ in range(given.rounds)]
            slow, quick = map(statistics.median, zip(*times, strict=True))
            figures = f"{slow:.1f} | {quick:.1f} | {slow / quick:.2f} | {difference:.0e}"
            print(f"| {job} | {turns} | {figures} |", flush=True)


def _in_torch(model: ZooModel, batch: list[Example], learn: bool) -> Callable[[], np.ndarray]:
    tokens, replies = collate(batch)
    targets = replies.T[replies.T != PAD]

    def run() -> np.ndarray:
        with torch.set_grad_enabled(learn):
            logits = model.output(model.teach(tokens, replies)[0])
            losses = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
        if learn:
            losses.mean().backward()
        return -losses.detach().numpy()

    return run


def _served(zoo: Zoo, example: Example) -> Callable[[], np.ndarray]:
    texts = [zoo.vocabulary.decode(turn[:-1]) for turn in example.history]
    return lambda: zoo.follow(texts, example.reply)["log_p"]


def _milliseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


if __name__ == "__main__":
    main()
