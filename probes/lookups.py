"""Fits the weights that tell a look-up from any other question. See README.md in this folder."""

import argparse
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from dialogx import Agent
from dialogx.agent.lookups import POSSIBLE, SURE, WEIGHTS, signs
from dialogx.core.cues import questions
from dialogx.core.turns import Message
from dialogx.corpora import read_chats
from probes import weave

_PUBLIC = (
    "topical_chat/valid_freq.json",
    "personachat/En_persona_valid.json",
    "multiwoz21/dev.jsonl",
)
_PENALTY, _VECTOR_SCALE, _EACH, _HELD_OUT = 1.5e-4, 0.1, 800, 5
_LEADS = (
    *("Do you remember ", "Do you recall ", "Do you know ", "Can you tell me ", "Remind me "),
    *("Could you remind me ", "Could you repeat ", "Can you check ", "Give me ", "Remind me of "),
)


class Row(NamedTuple):
    group: str
    share: float  # of the loss
    signs: set[str]
    vector: np.ndarray


def groups(data: Path) -> dict[str, tuple[float, list[str]]]:
    """Each one's share of the loss, and its messages."""
    draw = random.Random(0)
    facts = [case[field] for case in weave.read("facts") for field in ("question", "paraphrase")]
    things = [text.split("'s ", 1)[1] for text in facts if text.lower().startswith("what's my")]
    facts += [draw.choice(_LEADS) + text[0].lower() + text[1:] for text in facts[::8] + things]
    facts += [case["question"] for case in weave.read("checks") if "you told" in case["reply"]]
    facts += [case["question"] for case in weave.read("advice")]
    others = (weave.HERE / "questions.txt").read_text("utf-8").splitlines()
    others += [case["question"] for case in weave.read("general")]
    others += [case["user"] for case in weave.read("filler")]
    found = {"look-ups": (0.45, facts), "other questions": (0.46, others)}
    for name in _PUBLIC:
        texts = [turn.text for chat in read_chats(data / name) for turn in chat.messages]
        found[name] = 0.03, draw.sample(list(filter(questions, texts)), _EACH)
    return {name: (share, list(filter(questions, texts))) for name, (share, texts) in found.items()}


def fit(rows: list[Row]) -> dict[str, Any]:
    """Logistic regression."""
    counts = Counter(sign for row in rows for sign in row.signs)
    known = {sign: at for at, sign in enumerate(s for s in sorted(counts) if counts[s] > 1)}
    pairs = [
        (at, known[s]) for at, row in enumerate(rows) for s in sorted(row.signs & known.keys())
    ]
    owners, columns = torch.tensor(pairs).T
    labels, shares = torch.tensor([(row.group == "look-ups", row.share) for row in rows]).T
    vectors = torch.from_numpy(np.array([row.vector for row in rows]))
    mean, scale = vectors.mean(0), _VECTOR_SCALE / vectors.std(0)
    vectors = (vectors - mean) * scale
    weights = torch.zeros(len(known) + len(mean), requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        odds = (vectors @ weights[len(known) :]).index_add(0, owners, weights[columns])
        each = torch.nn.functional.binary_cross_entropy_with_logits(odds, labels, reduction="none")
        (total := each @ shares + _PENALTY * weights @ weights / 2).backward()
        return total

    optimiser.step(loss)
    found = zip(known, weights.tolist(), strict=False)
    return {
        "signs": {sign: round(weight, 2) for sign, weight in found if abs(weight) > 0.03},
        "mean": [round(each, 4) for each in mean.tolist()],
        "vector": [round(each, 3) for each in (weights[len(known) :] * scale).tolist()],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="a bundle of the default models")
    args, rows = parser.parse_args(), []
    with Agent(":memory:", args.model) as agent:
        for name, (share, texts) in groups(args.data).items():
            encoded = agent.encoder.turns([Message(role="user", text=text) for text in texts])
            pairs = zip(texts, encoded, strict=True)
            rows += [Row(name, share / len(texts), signs(text), e.vector) for text, e in pairs]
    weights, held = fit([row for at, row in enumerate(rows) if at % _HELD_OUT]), {}
    for row in rows[::_HELD_OUT]:
        odds = sum(weights["signs"].get(sign, 0) for sign in row.signs)
        odds += (row.vector - weights["mean"]) @ weights["vector"]
        held.setdefault(row.group, []).append((odds > POSSIBLE, odds > SURE))
    for name, found in held.items():
        print("{}, held out: {:.0%} possible, {:.1%} sure".format(name, *np.mean(found, 0)))
    WEIGHTS.write_text(json.dumps(fit(rows), ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
