"""The measures of the paper's Table 2, from sums that are cheap to take again for a resample."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import BLEU
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from dialogx.core.errors import DialogxError
from dialogx.core.text import ngrams, normalise
from dialogx.evaluation import meteor

_ORDERS = (1, 2, 3, 4)
_NIST_BETA = math.log(2) / math.log(1.5) ** 2  # replies of 2/3 the length lose half their score
_MTEVAL = Tokenizer13a()


class References:
    """The acceptable replies to each context. Share one between systems: it remembers its work."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        if not len(references):
            raise DialogxError("There is nothing to score. Give at least one reply and reference.")
        for number, texts in enumerate(references, 1):
            if isinstance(texts, str) or not len(texts):
                raise DialogxError(f"Reply {number} needs a list of one or more references.")
        self._texts = [[normalise(text) for text in texts] for texts in references]
        self._words = [[_words(text) for text in texts] for texts in self._texts]
        self._frequency: Counter[tuple[str, ...]] = Counter()
        for words in (words for each in self._words for words in each):
            self._frequency.update(_all_ngrams(words))
            self._frequency[()] += len(words)
        self._rows: dict[tuple[int, str], np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._texts)

    def score(self, replies: Sequence[str]) -> "Scored":
        return Scored(replies, self)

    def row(self, index: int, reply: str) -> np.ndarray:
        """A normalised reply's share of each sum that `Scored.values` takes."""
        if (index, reply) not in self._rows:
            tally = meteor.best_tally(reply, self._texts[index])
            self._rows[index, reply] = np.array([*self._overlap(index, reply), *tally])
        return self._rows[index, reply]

    def _overlap(self, index: int, reply: str) -> list[float]:
        words, references = _words(reply), self._words[index]
        offered = [Counter(_all_ngrams(each)) for each in references]
        matched, information = [0.0 for _ in _ORDERS], [0.0 for _ in _ORDERS]
        for gram, count in Counter(_all_ngrams(words)).items():
            # mteval clips against all references at once; NLTK's NIST picks the best one.
            if hits := min(count, max(each.get(gram, 0) for each in offered)):
                bits = math.log2(self._frequency[gram[:-1]] / self._frequency[gram])
                matched[len(gram) - 1] += hits
                information[len(gram) - 1] += hits * bits
        totals = [max(len(words) - n + 1, 0) for n in _ORDERS]
        lengths = [len(each) for each in references]
        closest = min(lengths, key=lambda length: (abs(length - len(words)), length))
        return [*totals, *matched, *information, closest, sum(lengths) / len(lengths)]


class Scored:
    """One system's replies, as raw text. references[i] are the acceptable forms of replies[i]."""

    def __init__(
        self, replies: Sequence[str], references: References | Sequence[Sequence[str]]
    ) -> None:
        if isinstance(replies, str):
            raise DialogxError("The replies must be a list of texts, not one text.")
        if len(replies) != len(references):
            raise DialogxError(
                f"There are {len(replies):,} replies but references for {len(references):,}. "
                "Give one list of references for each reply."
            )
        shared = references if isinstance(references, References) else References(references)
        texts = [normalise(reply) for reply in replies]
        self._rows = np.array([shared.row(index, text) for index, text in enumerate(texts)])
        self._grams = {n: Ngrams(texts, n) for n in (1, 2, 4)}

    def values(self, counts: np.ndarray | None = None) -> dict[str, float]:
        """The scores when reply i is taken counts[i] times. BLEU and METEOR are in percent.

        NIST's information weights come from all the references, whatever the counts.
        """
        size = len(self._rows)
        drawn = np.ones(size) if counts is None else np.asarray(counts, float)
        if drawn.shape != (size,) or not drawn.any() or (drawn != np.abs(drawn.round())).any():
            raise DialogxError(f"The counts must be {size:,} whole numbers from 0 up, not all 0.")
        sums = np.einsum("i,ij->j", drawn, self._rows).tolist()  # BLAS would wake its threads
        totals, matched, information = sums[:4], sums[4:8], sums[8:12]
        closest, mean_length, *tally = sums[12:]
        return {
            **{f"BLEU-{n}": _bleu(matched[:n], totals[:n], closest) for n in _ORDERS},
            **{f"NIST-{n}": _nist(information[:n], totals[:n], mean_length) for n in (2, 4)},
            "METEOR": 100 * meteor.score(meteor.Tally(*tally)),
            **{f"Dist-{n}": self._grams[n].distinct(drawn) for n in (1, 2)},
            "Entropy": self._grams[4].entropy(drawn),
        }


class Ngrams:
    """Which reply holds which n-gram. None spans two replies."""

    def __init__(self, texts: Sequence[str], n: int) -> None:
        ids: dict[tuple[str, ...], int] = {}
        rows = [[ids.setdefault(g, len(ids)) for g in ngrams(text.split(), n)] for text in texts]
        self._lengths = np.array([len(row) for row in rows])
        grams = np.array([gram for row in rows for gram in row], np.intp)
        owners = np.arange(len(rows)).repeat(self._lengths)
        # Most n-grams occur once. Counting those by reply keeps them out of every resample.
        once = np.bincount(grams)[grams] == 1
        self._singles = np.bincount(owners[once], minlength=len(rows))
        self._owners = owners[~once]
        self._repeated = np.unique(grams[~once], return_inverse=True)[1]

    def distinct(self, drawn: np.ndarray) -> float:
        total = (drawn * self._lengths).sum()
        kinds = self._singles @ (drawn > 0) + np.count_nonzero(self._frequencies(drawn))
        return float(kinds / total) if total else 0.0

    def entropy(self, drawn: np.ndarray) -> float:
        """In nats."""
        total = (drawn * self._lengths).sum()
        if not total:
            return 0.0
        singles = (self._singles * _surprise(drawn / total)).sum()
        return float(singles + _surprise(self._frequencies(drawn) / total).sum())

    def _frequencies(self, drawn: np.ndarray) -> np.ndarray:
        return np.bincount(self._repeated, drawn.take(self._owners))


def _surprise(shares: np.ndarray) -> np.ndarray:
    return -shares * np.log(np.maximum(shares, 1e-300))


def _words(text: str) -> list[str]:
    """mteval's tokens. The paper's script hands it XML, and blanks these two characters first."""
    return _MTEVAL(text.replace("&", " ").replace("<", " ")).split()


def _all_ngrams(words: Sequence[str]) -> list[tuple[str, ...]]:
    return [gram for n in _ORDERS for gram in ngrams(words, n)]


def _bleu(matched: list[float], totals: list[float], length: float) -> float:
    hits, tries = [round(each) for each in matched], [round(each) for each in totals]
    found = BLEU.compute_bleu(
        hits, tries, tries[0], round(length), "exp", max_ngram_order=len(hits)
    )
    return found.score


def _nist(information: list[float], totals: list[float], length: float) -> float:
    if not totals[0] or not length:
        return 0.0
    penalty = math.exp(-_NIST_BETA * math.log(min(totals[0] / length, 1)) ** 2)
    return penalty * sum(bits / max(n, 1) for bits, n in zip(information, totals, strict=True))
