"""The ten ways in which section 3.4 of Lan et al. damages a history."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from random import Random

from textblob._text import find_tags
from textblob.en import lexicon

from dialogx.core.turns import Message

NOTHING = "…"  # stands for a turn or a history of which nothing is left
_DROPPED = 0.3
# The Penn Treebank's tokens. DailyDialog puts spaces around apostrophes.
_NOT, _CLITIC = r"n ?['’] ?t\b", r"['’] ?(?:s|m|d|ll|re|ve)\b"
_TOKEN = re.compile(rf"{_NOT}|{_CLITIC}|\w+?(?={_NOT})|\w+|\S", re.IGNORECASE)
_SUBJECTS = {"he", "she", "it", "that", "there", "here", "what", "who", "where", "when", "how"}

Perturbation = Callable[[list[str], Random], list[str]]


@lru_cache(maxsize=4096)
def tagged(text: str) -> list[tuple[re.Match[str], str]]:
    """Each token, and its Penn Treebank tag by Brill's tagger."""
    tokens = list(_TOKEN.finditer(text))
    words = [token[0].replace(" ", "").replace("’", "'") for token in tokens]
    words = [_respelled(before.lower(), word) for before, word in pairwise(["", *words])]
    # textblob's own parser leaves out the rules, and would call every "book" a noun.
    tags = find_tags(words, lexicon, morphology=lexicon.morphology, context=lexicon.context)
    return [(token, tag) for token, (_, tag) in zip(tokens, tags, strict=True)]


def _respelled(before: str, word: str) -> str:
    """The tagger learnt from newspapers, which seldom contract."""
    if word == "'s" and before in _SUBJECTS:
        return "is"
    return {"i": "I", "n't": "not"}.get(word, word)


def _without(prefix: str, turns: list[str], _: Random) -> list[str]:
    """The rest of each turn stays as it was written."""
    kept = []
    for text in turns:
        cuts = [at for word, tag in tagged(text) if tag.startswith(prefix) for at in word.span()]
        edges = iter([0, *cuts, len(text)])
        rest = " ".join(text[start:end] for start, end in zip(edges, edges, strict=True))
        kept.append(" ".join(rest.split()) if cuts else text)
    return kept


def _by_word(change: Perturbation) -> Perturbation:
    return lambda turns, random: [" ".join(change(text.split(), random)) for text in turns]


def _shuffled(items: list[str], random: Random) -> list[str]:
    return random.sample(items, len(items))


def _reversed(items: list[str], _: Random) -> list[str]:
    return items[::-1]


def _thinned(words: list[str], random: Random) -> list[str]:
    count = int(_DROPPED * len(words) + random.random())  # so short turns lose 30% too, on average
    gone = set(random.sample(range(len(words)), count))
    return [word for at, word in enumerate(words) if at not in gone]


PERTURBATIONS: dict[str, Perturbation] = {
    "shuffle": _shuffled,
    "reverse": _reversed,
    "drop first": lambda turns, _: turns[1:],
    "drop last": lambda turns, _: turns[:-1],
    "truncate": lambda turns, _: turns[-1:],
    "word shuffle": _by_word(_shuffled),
    "word reverse": _by_word(_reversed),
    "word drop": _by_word(_thinned),
    "noun drop": partial(_without, "NN"),
    "verb drop": partial(_without, "VB"),
}


def perturbed(history: Sequence[Message], name: str, seed: int = 0) -> list[Message]:
    """Only the words move: who spoke last, and before that, stays the same."""
    turns = [turn.text for turn in history]
    texts = PERTURBATIONS[name](turns, Random(ascii((seed, name, turns)))) or [NOTHING]
    places = history[-len(texts) :]
    return [replace(turn, text=text or NOTHING) for turn, text in zip(places, texts, strict=True)]
