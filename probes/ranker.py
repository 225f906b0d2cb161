"""Fits dialogx/agent/ranker.json. See README.md in this folder."""

import argparse
import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dialogx import Agent
from dialogx.agent.corrections import MOST_RIVALS
from dialogx.agent.ranker import KINDS, SURE, WEIGHTS
from dialogx.training.loop import Schedule, train
from probes.examples import NEEDS, PASSAGES, Example, from_facts, from_questions, from_replies
from probes.weave import HERE

_BATCH = 256
_HIDDEN = 16
_EVEN_ODDS = 8  # the score at which the best passage is as likely needed as not
_COMMON_PHRASE = 6  # a phrase gets a weight if this many texts have it
_ABSENT = -1e4
# These never count against a passage, so that each part also makes sense alone.
_POSITIVE = ("words.bm25", "words.match", "meaning.cosine", "prediction.attention")


class Model(nn.Module):
    """Each kind of message has its own weights. The two kinds of look-up also share some."""

    def __init__(self, examples: list[Example], phrases: int) -> None:
        super().__init__()
        names, of_message = examples[0].names
        self.constant = names.index("meaning.base")
        spread = np.mean([each.values.var(0) for each in examples], 0) ** 0.5
        signs = torch.tensor([r.signs for each in examples for r in each.rivals], dtype=torch.float)
        self.scale = torch.from_numpy(1 / (spread + 0.05))
        self.scale[self.constant] = 0
        # After the signs come the gap in score, and a 1 for the biases.
        self.centre = torch.cat([signs.mean(0), torch.tensor([-4.0, 0])])
        self.spread = torch.cat([signs.std(0) + 1e-3, torch.tensor([3.0, 1])])
        self.positive = torch.tensor([name in _POSITIVE for name in names])
        self.shared = nn.Parameter(0.1 * self.positive)
        self.own = nn.Parameter(0.1 * self.positive.expand(len(KINDS), -1))
        self.base = nn.Parameter(torch.zeros(len(KINDS)))
        self.gate = nn.Linear(len(of_message) + 1, 1)
        self.linear = nn.Linear(len(self.centre), 1, bias=False)
        self.hidden = nn.Linear(len(self.centre), _HIDDEN, bias=False)
        self.out = nn.Linear(_HIDDEN, 1, bias=False)
        self.phrases = nn.Embedding.from_pretrained(torch.zeros(phrases + 1, 1), False, 0)

    def table(self) -> Tensor:
        table = (self.shared * torch.tensor([[1], [1], [0]]) + self.own) * self.scale
        return torch.where(self.positive, table.abs(), table)

    @torch.autocast("cpu", enabled=False)
    def forward(self, *batch: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        values, wrong, needs, message, kind, third, weight, signs, gaps, phrases, correction = batch
        look_up = nn.functional.one_hot(1 - third, len(KINDS))
        looked_up = torch.einsum("bpf,bf->bp", values, look_up.float() @ self.table()).detach()
        found = looked_up.masked_fill((wrong == 0) & ~needs.any(1), _ABSENT).amax(1)
        found = found + 10 * self.base[1 - third].detach()
        logit = self.gate(torch.cat([message, found[:, None]], 1))
        mixture = torch.lerp(
            look_up.float(), torch.eye(len(KINDS))[2:], (logit.sigmoid() / SURE).clamp(max=1)
        )
        weights = mixture @ self.table()
        scores = torch.einsum("bpf,bf->bp", values, weights)
        against = (scores + wrong.log().clamp(min=_ABSENT)).logsumexp(1, keepdim=True)
        met = scores[:, None].masked_fill(~needs, _ABSENT).logsumexp(2)
        real = needs.any(2)
        ranking = (nn.functional.softplus(against - met) * real).sum(1) / real.sum(1)

        # Only the level is learnt here: a needed passage above the mark, the others below it.
        level = mixture.detach() @ self.base * 10
        best_wrong = scores.masked_fill(wrong == 0, _ABSENT).amax(1)
        marks = torch.stack([-met[:, 0].detach() - level, best_wrong.detach() + level])
        onward = nn.functional.binary_cross_entropy_with_logits(
            logit[:, 0], (kind == 2).float(), reduction="none"
        )

        gap = torch.einsum("brf,bf->br", gaps, weights.detach())[..., None]
        inputs = (torch.cat([signs, gap, torch.ones_like(gap)], 2) - self.centre) / self.spread
        odds = self.linear(inputs) + self.out(self.hidden(inputs).tanh())
        odds = (odds + self.phrases(phrases).sum(2))[..., 0].masked_fill(~phrases.any(2), _ABSENT)
        chosen = nn.functional.cross_entropy(
            nn.functional.pad(odds, (1, 0)), correction, reduction="none"
        )
        small = [self.hidden.weight, self.out.weight, self.phrases.weight]
        losses = {
            "ranking": (weight * ranking).mean(),
            "level": (weight * nn.functional.softplus(marks).sum(0)).mean(),
            "onward": (weight * onward).mean(),
            "correction": chosen.sum() / phrases.flatten(1).any(1).sum().clamp(min=1),
            "size": 6
            * (self.shared.square().sum() + (self.own.square().sum(1) @ torch.tensor([1, 1, 0.2])))
            + sum(each.square().sum() for each in small),
        }
        return losses, torch.tensor(len(values))


class RankerTask:
    name = "ranker"

    def __init__(self, sources: dict[str, list[tuple[float, list[Example]]]]) -> None:
        """By split: each source's share of the loss, and its examples."""
        self.loss_weights = {
            "ranking": 1,
            "level": 0.1,
            "onward": 0.3,
            "correction": 1,
            "size": 1e-3,
        }
        examples = [example for _, each in sources["train"] for example in each]
        self.identity, self._names = f"{len(examples)} {examples[0].names}", examples[0].names
        texts = {frozenset(rival.phrases) for each in examples for rival in each.rivals}
        counts = Counter(phrase for text in texts for phrase in text)
        common = sorted(phrase for phrase, count in counts.items() if count >= _COMMON_PHRASE)
        self._phrases = {phrase: number for number, phrase in enumerate(common, 1)}
        self.model: Any = Model(examples, len(common))
        self.batches = {}
        for split, given in sources.items():
            total = sum(len(each) for _, each in given)
            rows = [(e, share * total / len(each)) for share, each in given for e in each]
            random.Random(0).shuffle(rows)
            starts = range(0, total, _BATCH)
            self.batches[split] = [self._tensors(rows[at : at + _BATCH]) for at in starts]

    def collate(self, batch: list[Tensor]) -> Sequence[Tensor]:
        return batch

    def _tensors(self, rows: list[tuple[Example, float]]) -> list[Tensor]:
        def stacked(arrays: Any, *shape: int) -> Tensor:
            result = torch.zeros(len(rows), *shape)
            for row, array in zip(result, arrays, strict=True):
                if array is not None and len(array):
                    row[tuple(map(slice, np.shape(array)))] = torch.tensor(np.float32(array))
            return result

        each, weights = zip(*rows, strict=True)
        size, rivals = len(self._names[0]), [[*e.rivals, *[None] * MOST_RIVALS] for e in each]
        known = [
            torch.tensor([self._phrases[p] for p in r.phrases & self._phrases.keys()] if r else [0])
            for found in rivals
            for r in found[:MOST_RIVALS]
        ]
        return [
            stacked((e.values for e in each), PASSAGES, size),
            stacked((e.wrong for e in each), PASSAGES),
            stacked((e.needs for e in each), NEEDS, PASSAGES).bool(),
            *(torch.tensor([getattr(e, name) for e in each]) for name in ("message", "kind")),
            torch.tensor([e.third_person for e in each]).long(),
            torch.tensor(weights),
            stacked(
                ([r.signs for r in e.rivals] for e in each), MOST_RIVALS, len(self.model.centre) - 2
            ),
            stacked((e.gaps for e in each), MOST_RIVALS, size),
            pad_sequence(known, batch_first=True).view(len(each), MOST_RIVALS, -1).sort().values,
            torch.tensor([e.correction for e in each]),
        ]

    @torch.no_grad()
    def save(self, out: Path) -> None:
        def plain(values: Tensor) -> Any:
            return values.double().round(decimals=3).tolist()

        def unscaled(layer: nn.Linear) -> Tensor:
            weight = layer.weight / model.spread
            weight[:, -1] -= weight @ model.centre
            return weight

        model, (names, of_message) = self.model, self._names
        table = model.table()
        table[:, model.constant] = 10 * model.base + _EVEN_ODDS
        gate = dict(zip([*of_message, "found"], plain(model.gate.weight[0]), strict=True))
        phrases = zip(self._phrases, plain(model.phrases.weight[1:, 0]), strict=True)
        raw = {
            "features": dict(sorted(zip(names, plain(table.T), strict=True))),
            "onward": gate
            | {"bias": plain(model.gate.bias[0] - _EVEN_ODDS * model.gate.weight[0, -1])},
            "correction": {
                "linear": plain(unscaled(model.linear)[0]),
                "hidden": plain(unscaled(model.hidden)),
                "out": plain(model.out.weight[0]),
                "phrases": {phrase: value for phrase, value in phrases if abs(value) >= 0.03},
            },
        }
        rows_on_one_line = re.sub(r"\n +(?=[-\d]|\](?=,?\n))", "", json.dumps(raw, indent=1))
        (out / WEIGHTS.name).write_text(rows_on_one_line + "\n", encoding="utf-8")


def gather(scorer: Any, data: Path) -> dict[str, list[tuple[float, list[Example]]]]:
    """The real chats are ones that the shipped GRU was not trained on, and no test set."""
    friends, bursts = HERE / "friends.jsonl", HERE / "bursts.jsonl"
    woz, topical = data / "multiwoz21/dev.jsonl", data / "topical_chat/test_freq.json"
    cuts = {"train": (slice(1, None), slice(40, 440)), "valid": (slice(1), slice(40))}
    return {
        split: [
            (0.2, list(from_questions(scorer, friends, written))),
            (0.2, list(from_questions(scorer, bursts, written))),
            (0.4, list(from_facts(scorer, split))),
            (0.1, list(from_replies(scorer, woz, real))),
            (0.1, list(from_replies(scorer, topical, real))),
        ]
        for split, (written, real) in cuts.items()
    }


def fit(sources: dict[str, list[tuple[float, list[Example]]]], out: Path) -> None:
    train(lambda: RankerTask(sources), Schedule(20, 0.03), out, print)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds multiwoz21/ and topical_chat/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    with Agent(":memory:", args.model) as agent:
        fit(gather(agent.scorer, args.data), args.out)


if __name__ == "__main__":
    main()
