"""One model's answers as numbers for each context, from which any resample's figures follow."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from dialogx.core.text import normalise
from dialogx.evaluation.metrics import Ngrams
from dialogx.evaluation.perturbations import PERTURBATIONS
from dialogx.evaluation.trials import INTACT, Answers, Trial

MEAN = "mean of the ten"
DROPS = ("BERTScore", "BERT-RUBER")  # the paper's Table 6


class Judge(Protocol):
    def scores(self, items: Sequence[int], replies: Sequence[str]) -> dict[str, np.ndarray]:
        """By metric, in percent: how good each reply is in the trial with that number."""


class Sheet:
    """Without a judge, there are no replies, and only perplexity is measured."""

    def __init__(
        self, trials: Sequence[Trial], answers: Sequence[Answers], judge: Judge | None
    ) -> None:
        # By the word, so that models with different tokens can be compared.
        self._words = np.array([len(normalise(each.real.text).split()) + 1 for each in trials])
        names = [INTACT, *PERTURBATIONS]
        table = [[each.get(name, each[INTACT]) for each in answers] for name in names]
        self._losses = np.array([[loss for loss, _ in row] for row in table])  # [11, contexts]
        texts = np.array([[text for _, text in row] for row in table], object)
        self._changed = 100.0 * (texts != texts[0]) if judge else None
        self._scores, self._grams = {}, {}
        if judge:
            pairs = [pair for row in texts for pair in enumerate(row)]
            places = {pair: at for at, pair in enumerate(dict.fromkeys(pairs))}
            where = np.array([places[pair] for pair in pairs]).reshape(texts.shape)
            found = judge.scores([item for item, _ in places], [text for _, text in places])
            self._scores = {metric: values[where] for metric, values in found.items()}
            self._grams = {n: Ngrams(list(map(normalise, texts[0])), n) for n in (1, 2)}

    def quality(self, counts: np.ndarray) -> dict[str, float]:
        """Tables 4 and 5, when context i is taken counts[i] times."""
        return {
            "Perplexity": np.exp(_sums(self._losses[0], counts) / _sums(self._words, counts)),
            **{f"Dist-{n}": 100 * grams.distinct(counts) for n, grams in self._grams.items()},
            **{name: _sums(each[0], counts) / counts.sum() for name, each in self._scores.items()},
        }

    def drops(self, counts: np.ndarray) -> dict[str, float]:
        """Each perturbation's effect, named `perturbation: measure`."""
        losses, share = _sums(self._losses, counts), counts / counts.sum()
        effects = {
            "Perplexity %": 100 * np.expm1((losses - losses[0]) / _sums(self._words, counts))
        }
        if self._changed is not None:
            effects["Replies changed %"] = _sums(self._changed, share)
        for name in (name for name in DROPS if name in self._scores):
            means = _sums(self._scores[name], share)
            effects[name] = means - means[0]
        return {
            f"{name}: {measure}": value
            for measure, each in effects.items()
            for name, value in (*zip(PERTURBATIONS, each[1:], strict=True), (MEAN, each[1:].mean()))
        }


def _sums(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.einsum("...i,i", values, counts)  # BLAS would wake its threads
