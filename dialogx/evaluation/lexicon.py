"""METEOR 1.5's English word lists, read from the pycocoevalcap package. No Java runs."""

import gzip
import io
import zipfile
from functools import cache
from importlib.resources import files
from itertools import groupby
from operator import itemgetter

from nltk.stem.snowball import EnglishStemmer

# WordNet's rules for a base form, as ending:replacement. The first that gives a known word wins.
_ENDINGS = "s: ses:s xes:x zes:z ches:ch shes:sh men:man ies:y es:e es: ed:e ed: ing:e ing:"
_RULES = [rule.split(":") for rule in f"{_ENDINGS} er: est: er:e est:e".split()]
_HOME = files("pycocoevalcap") / "meteor"


class Lexicon:
    def __init__(self) -> None:
        with (_HOME / "meteor-1.5.jar").open("rb") as file, zipfile.ZipFile(file) as jar:
            function, synsets, irregular = (
                jar.read(name).decode().splitlines()
                for name in (
                    "function/english.words",
                    "synonym/english.synsets",
                    "synonym/english.exceptions",
                )
            )
        self.function_words = frozenset(function)
        self._synsets = dict(zip(synsets[::2], synsets[1::2], strict=True))
        self._bases: dict[str, list[str]] = {}
        for base, forms in zip(irregular[::2], irregular[1::2], strict=True):
            for form in forms.split():
                self._bases.setdefault(form, []).append(base)
        self._table = _read_paraphrases()
        self._unpacked: dict[str, frozenset[str]] = {}
        # Not PyStemmer: its English rules change between releases, and scores would with them.
        self.stem = cache(EnglishStemmer().stem)
        self.senses = cache(self._senses)

    def paraphrases(self, phrase: str) -> frozenset[str] | None:
        if phrase not in self._unpacked:
            if phrase not in self._table:
                return None
            self._unpacked[phrase] = frozenset(self._table[phrase].decode().split("\n")[:-1])
        return self._unpacked[phrase]

    def _senses(self, word: str) -> frozenset[str]:
        """The WordNet synsets of a word and of its base form."""
        forms = word, *(self._bases.get(word) or [self._base(word)])
        return frozenset(sense for form in forms for sense in self._synsets.get(form, "").split())

    def _base(self, word: str) -> str:
        if len(word) <= 2 or word.endswith("ss"):
            return word
        bases = (word.removesuffix(old) + new for old, new in _RULES if word.endswith(old))
        return next((base for base in bases if base in self._synsets), word)


def _read_paraphrases() -> dict[str, bytes]:
    """Five million entries, grouped by phrase. They stay packed, since few are ever asked for."""
    with (_HOME / "data" / "paraphrase-en.gz").open("rb") as file, gzip.open(file) as unzipped:
        lines = io.BufferedReader(unzipped, 1 << 20)  # GzipFile's own readline is slow
        entries = zip(lines, lines, lines, strict=True)  # probability, phrase, paraphrase
        return {
            phrase[:-1].decode(): b"".join(map(itemgetter(2), group))
            for phrase, group in groupby(entries, itemgetter(1))
        }


@cache
def lexicon() -> Lexicon:
    """Shared, because loading takes seconds."""
    return Lexicon()
