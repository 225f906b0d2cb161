"""`dialogx eval score` and `eval ratings`: the metrics on replies that were written elsewhere."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dialogx.core.text import normalise
from dialogx.corpora.scored import Written
from dialogx.evaluation.bootstrap import figures
from dialogx.evaluation.metrics import Ngrams
from dialogx.study.judges import Judges
from dialogx.study.panel import Panel


def score_written(rows: Sequence[Written], panel: Panel) -> dict[str, Any]:
    scores = _scores(rows, panel)
    grams = {n: Ngrams([normalise(row.reply) for row in rows], n) for n in (1, 2)}

    def values(counts: np.ndarray) -> dict[str, float]:
        means = {name: np.average(each, weights=counts) for name, each in scores.items()}
        return {f"Dist-{n}": 100 * each.distinct(counts) for n, each in grams.items()} | means

    return {"replies": len(rows), "metrics": figures(values, range(len(rows)))}


def correlate(rows: Sequence[Written], panel: Panel) -> dict[str, Any]:
    """Pearson's and Spearman's, with the replies to one context drawn together."""
    scores, ratings = _scores(rows, panel), np.array([row.rating for row in rows])
    contexts = np.unique([ascii(row.history) for row in rows], return_inverse=True)[1]

    def values(counts: np.ndarray) -> dict[str, float]:
        rated, found = ratings.repeat(counts), {}
        for name, each in scores.items():
            found[f"{name}: Pearson"] = _pearson(each.repeat(counts), rated)
            found[f"{name}: Spearman"] = _pearson(_ranks(each.repeat(counts)), _ranks(rated))
        return found

    return {"replies": len(rows), "correlations": figures(values, contexts)}


def _scores(rows: Sequence[Written], panel: Panel) -> dict[str, np.ndarray]:
    judges = Judges(panel, [row.history for row in rows], [row.references for row in rows])
    return judges.scores(range(len(rows)), [row.reply for row in rows])


def _pearson(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share their mean rank."""
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[kinds]
