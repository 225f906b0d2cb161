"""The learnt weights that turn features into the parts of a score. probes/ranker.py fits them."""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from dialogx.agent.corrections import Rival
from dialogx.agent.features import Features
from dialogx.agent.memory import products
from dialogx.core.settings import PARTS

WEIGHTS = Path(__file__).with_name("ranker.json")
KINDS = ("about the speakers", "personal", "onward")  # of message; each has its own weights
# From this probability a message counts as wholly onward. Even a little of a look-up's weights,
# which are far larger, would drown the others.
SURE = 0.7


class Ranker:
    def __init__(self, raw: dict[str, Any]) -> None:
        self._raw = raw
        self.version = xxhash.xxh32_hexdigest(json.dumps(raw).encode())
        self._weights = np.zeros((len(KINDS), len(PARTS), len(raw["features"])), np.float32)
        for column, (name, weights) in enumerate(raw["features"].items()):
            self._weights[:, PARTS.index(name.split(".")[0]), column] = weights
        self._layers = [np.array(raw["correction"][name]) for name in ("linear", "hidden", "out")]

    def parts(self, features: Features) -> tuple[np.ndarray, float]:
        """[parts, rows], with 0 for the correction; and how onward the message is.

        That is 0 if it looks something up, and 1 if it carries the chat on. Finding nothing before
        the latest passage is a sign of the second.
        """
        values = np.array([features.of_passages[name] for name in self._raw["features"]], "f")
        gate, looked_up = self._raw["onward"], self._weights[int(not features.third_person)]
        found = np.einsum("f,fr->r", looked_up.sum(0), values)[:-1].max(initial=0)
        signs = features.of_message | {"found": float(found), "bias": 1}
        logit = sum(gate[name] * value for name, value in signs.items())
        onward = min((1 + math.tanh(logit / 2)) / 2 / SURE, 1)
        weights = (1 - onward) * looked_up + onward * self._weights[2]
        return products(values.T, weights).T.astype(float), onward

    def corrects(self, rival: Rival, gap: float) -> float:
        """The log-odds. `gap` is its score less that of the passage that it may correct."""
        (linear, hidden, out), signs = self._layers, np.array([*rival.signs, gap, 1], float)
        phrases = self._raw["correction"]["phrases"]
        wording = math.fsum(phrases.get(each, 0) for each in rival.phrases)
        return float(linear @ signs + out @ np.tanh(hidden @ signs)) + wording


@cache
def shipped() -> Ranker:
    return Ranker(json.loads(WEIGHTS.read_bytes()))
