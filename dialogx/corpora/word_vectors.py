"""Word vectors from a file: word2vec's binary or text format, GloVe's or fastText's."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from dialogx.core.errors import DialogxError
from dialogx.corpora.files import File, one_file


class WordVectors:
    """It keeps only the words asked for: GoogleNews has three million."""

    def __init__(self, path: Path) -> None:
        self._file = one_file(path)
        self._entries: Callable[[File], Iterator[tuple[str, str | bytes]]] = (
            _binary if self._file.path.suffix.lower() == ".bin" else _text
        )
        self._asked: set[str] = set()
        self._found: dict[str, np.ndarray] = {}
        self._read(None)  # a wrong file should show now

    def __call__(self, words: set[str]) -> dict[str, np.ndarray]:
        """For lower-case words. A cased file gives the lower-case entry, or else its first."""
        if new := words - self._asked:
            self._found |= self._read(new)
            self._asked |= new
        return self._found

    def _read(self, words: Collection[str] | None) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        try:
            for word, raw in islice(self._entries(self._file), 2 if words is None else None):
                key = word.lower()
                if (words is None or key in words) and (key == word or key not in found):
                    found[key] = _numbers(raw)
            if len({len(each) for each in found.values()}) > 1 or not (found or words):
                raise ValueError("it has no vectors, or they differ in length")
        except ValueError as error:
            raise DialogxError(
                f"{self._file.name} is not a file of word vectors ({error}). Give one word and its "
                "numbers a line, or word2vec's binary format under a name that ends in .bin."
            ) from error
        return found


def _numbers(raw: str | bytes) -> np.ndarray:
    return np.array(raw.split(), "f") if isinstance(raw, str) else np.frombuffer(raw, "<f")


def _text(file: File) -> Iterator[tuple[str, str]]:
    width = 0
    with file.text() as lines:
        for line in filter(None, map(str.strip, lines)):
            if not width and (cells := line.split())[0].isdigit() and len(cells) == 2:
                continue  # word2vec's header
            width = width or len(cells) - 1
            word, numbers = line.split(None, 1)
            if numbers.count(" ") < width or len(numbers.split()) == width:  # or it is a phrase
                yield word, numbers


def _binary(file: File) -> Iterator[tuple[str, bytes]]:
    with file.data() as data:
        count, width = map(int, data.readline(100).split())
        for _ in range(count):
            word = bytearray()
            while (letter := data.read(1)) not in (b" ", b""):
                word += letter
            if len(numbers := data.read(4 * width)) < 4 * width:
                raise ValueError("it ends early")
            yield word.decode(errors="replace").strip(), numbers
