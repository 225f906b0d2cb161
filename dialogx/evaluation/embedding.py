"""Embedding Average, Vector Extrema and Greedy Matching, as in Liu et al. 2016."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dialogx.core.text import normalise

NAMES = ("Average", "Extrema", "Greedy")

Lookup = Callable[[set[str]], dict[str, np.ndarray]]  # words -> the vectors of those that it has


class _Text(NamedTuple):
    """Every vector has length 1."""

    average: np.ndarray
    extrema: np.ndarray
    words: np.ndarray


def embedding_scores(
    replies: Sequence[str], references: Sequence[Sequence[str]], lookup: Lookup
) -> dict[str, np.ndarray]:
    """In percent, against the best reference. A text without a known word scores 0."""
    split = {text: normalise(text).split() for each in (replies, *references) for text in each}
    vectors = lookup({word for words in split.values() for word in words})
    texts = {
        text: _text(np.array(known))
        for text, words in split.items()
        if (known := [vectors[word] for word in words if word in vectors])
    }
    rows = [
        np.max([_compare(texts.get(reply), texts.get(each)) for each in offered], 0)
        for reply, offered in zip(replies, references, strict=True)
    ]
    return dict(zip(NAMES, 100 * np.array(rows).T, strict=True))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _text(words: np.ndarray) -> _Text:
    highest, lowest = words.max(0), words.min(0)
    extrema = np.where(highest >= -lowest, highest, lowest)  # the furthest from 0, with its sign
    return _Text(unit(words.sum(0)), unit(extrema), unit(words))


def _compare(one: _Text | None, other: _Text | None) -> tuple[float, float, float]:
    if one is None or other is None:
        return 0.0, 0.0, 0.0
    cosines = one.words @ other.words.T
    greedy = (cosines.max(0).mean() + cosines.max(1).mean()) / 2
    return float(one.average @ other.average), float(one.extrema @ other.extrema), greedy
