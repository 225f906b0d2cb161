"""The words that a zoo model knows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from dialogx.core.text import normalise

PAD, UNKNOWN, END = range(3)  # END closes each turn, and is the decoder's first input
_MARKS = ("<pad>", "<unk>", "<end>")  # no text gives these: `normalise` splits off < and >
_JOINS_LEFT = re.compile(r"n't|'\w+|[.,!?;:%)]+")


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._ids = {word: number for number, word in enumerate(words)}

    @classmethod
    def of(cls, texts: Iterable[str], most: int) -> "Vocabulary":
        counts = Counter(word for text in texts for word in normalise(text).split())
        return cls([*_MARKS, *(word for word, _ in counts.most_common(most - len(_MARKS)))])

    def encode(self, text: str, most: int | None = None) -> list[int]:
        return [*(self._ids.get(word, UNKNOWN) for word in normalise(text).split()[:most]), END]

    def decode(self, tokens: Iterable[int]) -> str:
        words = (self.words[token] for token in tokens)
        return "".join(w if _JOINS_LEFT.fullmatch(w) else f" {w}" for w in words).lstrip()
