"""BERTScore's F1 (Zhang et al. 2020), with words weighted by their rarity in the references."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from dialogx.agent.encoder import Encoder
from dialogx.core.progress import progress
from dialogx.evaluation.embedding import unit

_PAGE = 256  # texts


class BertScore:
    def __init__(
        self, encoder: Encoder, references: Sequence[Sequence[str]], baseline: float = 0.0
    ) -> None:
        """`baseline` is the F1 of two unrelated sentences, and becomes 0."""
        self._encoder, self._references, self._baseline = encoder, references, baseline
        documents = [set(encoder.token_ids(text)) for each in references for text in each]
        self._total = len(documents)
        self._seen = Counter(token for document in documents for token in document)
        self._texts: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def scores(self, items: Sequence[int], replies: Sequence[str]) -> np.ndarray:
        """In percent, each reply against the best of `references[item]`."""
        self._embed([*replies, *(text for item in set(items) for text in self._references[item])])
        found = [
            max(self._f1(reply, reference) for reference in self._references[item])
            for item, reply in zip(items, replies, strict=True)
        ]
        return 100 * (np.array(found) - self._baseline) / (1 - self._baseline)

    def _embed(self, texts: list[str]) -> None:
        new = [text for text in dict.fromkeys(texts) if text not in self._texts]
        with progress("BERTScore", len(new), "text") as bar:
            for page in (new[start : start + _PAGE] for start in range(0, len(new), _PAGE)):
                for text, (states, _) in zip(page, self._encoder.token_states(page), strict=True):
                    seen = (self._seen[token] for token in self._encoder.token_ids(text))
                    rarity = np.array([math.log((self._total + 1) / (n + 1)) for n in seen])
                    if not rarity.any():  # every reference has all of its words, as one alone has
                        rarity[1:-1] = 1
                    self._texts[text] = unit(states).astype(np.float16), rarity
                bar.update(len(page))

    def _f1(self, reply: str, reference: str) -> float:
        (said, weights), (wanted, needs) = self._texts[reply], self._texts[reference]
        if not (weights.any() and needs.any()):
            return 0.0
        cosines = said.astype(np.float32) @ wanted.astype(np.float32).T
        precision = cosines.max(1) @ weights / weights.sum()
        recall = cosines.max(0) @ needs / needs.sum()
        return 2 * precision * recall / (precision + recall)
