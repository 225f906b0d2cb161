"""A message's words against each passage's: the same words, and like ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dialogx.agent.encoder import Query
from dialogx.agent.memory import Memory, products

_K1, _B = 1.2, 0.5


class Overlap(NamedTuple):
    total: np.ndarray  # BM25, scaled so that a passage of usual length with each stem once gets 1
    holds: np.ndarray  # [stems, passages]
    rarity: np.ndarray  # [stems]


def rarity(memory: Memory, stems: Sequence[str]) -> np.ndarray:
    """Each stem's share of their inverse document frequency, within this conversation alone."""
    holding = np.array([len(memory.postings.get(stem, ())) / 2 for stem in stems])
    found = np.log1p((len(memory.codes) - holding + 0.5) / (holding + 0.5))
    return found / found.sum()


def bm25(memory: Memory, stems: Sequence[str]) -> Overlap:
    lengths, stems = memory.lengths.values, list(dict.fromkeys(stems))
    holds, total = np.zeros((len(stems), len(lengths)), bool), np.zeros(len(lengths), "f")
    weights, usual = rarity(memory, stems), memory.usual_length
    for row, stem, weight in zip(holds, stems, weights, strict=True):
        if stem in memory.postings:
            where, count = np.array(memory.postings[stem]).reshape(-1, 2).T
            damping = _K1 * (1 - _B + _B * lengths[where] / usual)
            total[where] += weight * count * (_K1 + 1) / (count + damping)
            row[where] = True
    return Overlap(total, holds, weights)


def closest_words(memory: Memory, query: Query, passages: np.ndarray) -> np.ndarray:
    """The cosine of each word of the message to each passage's closest: [passages, words]."""
    codes = [memory.codes[index] for index in passages.tolist()]
    counts = np.array([len(each) for each in codes])
    size = query.words.shape[1]
    bits = np.unpackbits(np.concatenate(codes), axis=1, count=size).astype(np.float32)
    cosines = (2 * products(bits, query.words) - query.words.sum(1)) / size**0.5
    closest = np.zeros((len(codes), len(query.words)))
    if len(cosines):
        closest[counts > 0] = np.maximum.reduceat(cosines, (counts.cumsum() - counts)[counts > 0])
    return closest
