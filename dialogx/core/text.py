"""The paper's post-processing (A.3): replies are spelled the way the references are."""

import re
from collections.abc import Iterator, Sequence

_MARKS = str.maketrans("’‘`“”。", "'''\"\".") | str.maketrans({"—": " -- ", "…": "..."})
_CLITIC = "(?:s|m|d|ll|re|ve)"
# The Penn Treebank's splits, as NLTK makes them. DailyDialog puts spaces around apostrophes.
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"''", '"'),
        (r"n ?' ?t\b", " n't "),
        (rf"' ?({_CLITIC})\b", r" '\1 "),
        (r"\b(o(?= ?' ?clock\b)|ma(?= ?' ?am\b)) ?' ?", r"\1'"),
        (r"\b(can(?=not\b)|(?:gon|wan)(?=na\b)|got(?=ta\b))", r"\1 "),
    )
]
# Unlike NLTK, the references split at each hyphen, and at each full stop outside a number.
_TOKEN = re.compile(rf"'{_CLITIC}\b|\w+(?:(?:'|(?<=\d)[.,:](?=\d))\w+)*|\.+|-+|\S")


def normalise(text: str) -> str:
    """Lower-case tokens, one space apart: `Don't, it's OK.` gives `do n't , it 's ok .`"""
    text = " ".join(text.lower().translate(_MARKS).split())
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return " ".join(_TOKEN.findall(text))


def ngrams(words: Sequence[str], n: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(n)), strict=False)
