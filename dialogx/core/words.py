"""Text as relevance sees it: passages short enough to encode, and the words in them."""

import re
import threading
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import Stemmer

PASSAGE_CHARS = 400

_STOP_WORDS = frozenset(
    """a about again all also am an and any are as at be been being but by can could d did didn do
    does doesn doing don for from had has have having he her here hers him his how i if in into is
    isn it its just ll m me my myself no not of on or our ours please re s she should so some t
    than that the their them then there these they this those to too us ve very was wasn we were
    what when where which who whom whose why will with would you your yours""".split()  # noqa: SIM905
)
# Scripts without spaces, and pictographs: each character counts as a word.
_SINGLE = "\u0e00-\u0eff\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
# `\w` leaves out the combining marks that Latin, Hebrew, Arabic and Indic words hold.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(rf"[{_SINGLE}]|(?:[^\W_{_SINGLE}]|[{_MARKS}])+")
# Stems with which a message frames what it asks: "Do you remember what I said about ...".
FRAMING = frozenset(
    "rememb remind recal tell told mention say said earlier know kind repeat go".split()  # noqa: SIM905
)
_BREAKS = [re.compile(rf".*{end}", re.DOTALL) for end in (r"(?:[.!?]\s|[。！？\n])", r"\s")]

_stemmer, _stemmer_lock = Stemmer.Stemmer("english", 0), threading.Lock()


class Word(NamedTuple):
    stem: str
    start: int
    end: int


def passages(text: str) -> list[str]:
    """Pieces of at most PASSAGE_CHARS that join up to `text`, cut between sentences if possible."""
    pieces, start = [], 0
    while len(text) - start > PASSAGE_CHARS:
        limit = start + PASSAGE_CHARS
        found = (pattern.match(text, start + PASSAGE_CHARS // 4, limit) for pattern in _BREAKS)
        end = next((match.end() for match in found if match), limit)
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]


def words(text: str) -> list[Word]:
    """The words that carry content, stemmed, with their places in `text`."""
    stemmed = (Word(_stem(match[0]), *match.span()) for match in _WORD.finditer(text))
    return [word for word in stemmed if word.stem]


def stems(text: str) -> list[str]:
    return [stem for stem in map(_stem, _WORD.findall(text)) if stem]


def all_words(text: str) -> list[str]:
    """Every word, stop words too, in lower case."""
    return _WORD.findall(text.casefold())


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    word = unicodedata.normalize("NFKC", word).casefold()
    with _stemmer_lock:
        return "" if word in _STOP_WORDS else _stemmer.stemWord(word)
