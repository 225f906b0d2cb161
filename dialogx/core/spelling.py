"""When two spellings are one value: "Six" and "6", "5 pm" and "17:00", "guest house"."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen""".split()  # noqa: SIM905
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_NUMBERS = dict(zip(_SMALL + _TENS, [*range(20), *range(20, 100, 10)], strict=True))
_UNIT = re.compile(
    r"(?P<hour>[01]?\d|2[0-3])(?::(?P<minute>[0-5]\d)|(?=\s?[ap]\.?m\b))(?:\s?(?P<half>[ap])\.?m)?\b"
    rf"|(?P<tens>{'|'.join(_TENS)})[ -](?P<ones>{'|'.join(_SMALL[1:10])})\b"
    r"|(?P<thousands>\d{1,3}(?:,\d{3})+(?:\.\d+)?\b)"
    r"|(?:(?<!\w)-)?\d+(?:[.,:/-]\d+)*\b"
    r"|[^\W_]+[+#]*",
    re.IGNORECASE,
)


class Unit(NamedTuple):
    key: str
    start: int
    end: int


def units(text: str) -> list[Unit]:
    """The words, numbers and times of `text`, each in one standard spelling."""
    return [Unit(_key(match), *match.span()) for match in _UNIT.finditer(text)]


def folded(text: str) -> str:
    """Without letter case, spaces and punctuation, but for that inside a number."""
    return "".join(unit.key for unit in units(text))


# For a schema's and a data set's words. What users say is not kept: it may have to be erased.
folded_label = lru_cache(maxsize=65_536)(folded)


class Words:
    def __init__(self, text: str) -> None:
        self._units = units(text)
        self._joined = "".join(unit.key for unit in self._units)

    def find(self, key: str) -> Iterator[tuple[int, int]]:
        """The characters of each run of whole words that folds to `key`."""
        if not key or (at := self._joined.find(key)) < 0:
            return
        edges = accumulate((len(unit.key) for unit in self._units), initial=0)
        numbers = {edge: number for number, edge in enumerate(edges)}
        while at >= 0:
            if at in numbers and at + len(key) in numbers:
                yield self._units[numbers[at]].start, self._units[numbers[at + len(key)] - 1].end
            at = self._joined.find(key, at + 1)

    def runs(self, longest: int) -> Iterator[str]:
        keys = [unit.key for unit in self._units[-200:]]
        for start in range(len(keys)):
            yield from accumulate(keys[start : start + longest])


def _key(match: re.Match[str]) -> str:
    if match["hour"]:
        hour = int(match["hour"])
        if match["half"] and hour <= 12:
            hour = hour % 12 + 12 * (match["half"].lower() == "p")
        return f"{hour:02}:{match['minute'] or '00'}"
    if match["tens"]:
        return str(sum(_NUMBERS.get(match[part].casefold(), 0) for part in ("tens", "ones")))
    word = match[0].replace(",", "") if match["thousands"] else match[0].casefold()
    return str(_NUMBERS.get(word, word))
