"""Signs that a later passage corrects an earlier one.

"My cat is called Tofu now" corrects "My cat is called Miso"; "My cat is asleep now" does not.
What tells them apart is mostly whether a new value of the same kind stands in the old one's place.
"""

import re
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dialogx.agent.features import Features
from dialogx.agent.lexical import bm25
from dialogx.agent.memory import Memory
from dialogx.core.selection import best
from dialogx.core.words import Word, words

_BY_SCORE, _BY_WORDING = 3, 3  # how many rivals are looked at
MOST_RIVALS = 1 + _BY_SCORE + _BY_WORDING
_OWNER = re.compile(r"\b(?:my|our|a) (\w+)['’]s\b", re.IGNORECASE)
_TOKEN = re.compile(r"[a-z']+|\d+|[,.!?]")
_OF_BOTH = ("words.bm25", "words.match", "meaning.centred", "meaning.value", "speaker.myself")
_OF_LATER = ("meaning.new", "meaning.long", "speaker.stranger", "speaker.only_stranger")


class Rival(NamedTuple):
    passage: int
    signs: list[float]
    phrases: set[str]


def rivals(
    memory: Memory, anchor: int, asked: Collection[str], features: Features, scores: np.ndarray
) -> list[Rival]:
    """The same speaker's later statements that may correct `anchor`, the best passage so far.

    "I sold the Fiat" shares no word with "What car do I drive?", but does with "I drive a Fiat".
    """
    speakers, asking = memory.speaker.values, memory.style.asking
    later = np.flatnonzero((speakers == speakers[anchor]) & (asking < 0.7))
    later = later[memory.owners.values[later] > memory.owners.values[anchor]]
    if features.third_person:  # friends go back to a subject often, and seldom to correct it
        later = later[memory.changing.values[later] > 0]
    text, changing, found = memory.texts[anchor], memory.changing.values, features.of_passages
    old_words = words(text)
    before = {word.stem for word in old_words}
    overlap = bm25(memory, sorted(before))
    promise = overlap.total[later] + 0.1 * changing[later]
    chosen = later[:1], later[best(scores[later], _BY_SCORE)], later[best(promise, _BY_WORDING)]
    mean, result = memory.total / len(speakers), []
    direction = memory.directions.values[anchor] - mean
    for index in np.unique(np.concatenate(chosen)).tolist():
        new_text, new_direction = memory.texts[index], memory.directions.values[index] - mean
        new_words = words(new_text)
        old, old_kinds = _values(memory, anchor, old_words, {*asked, *(w.stem for w in new_words)})
        if repeated := not len(old):  # "Friday, not Monday"
            old, old_kinds = _values(memory, anchor, old_words, asked)
        new, new_kinds = _values(memory, index, new_words, {*asked, *before})
        owners = {word.stem for word in words(" ".join(_OWNER.findall(new_text)))}
        lengths = np.linalg.norm([direction, new_direction], axis=1)
        signs = [
            np.sum(direction * new_direction) / (lengths.prod() + 1e-6),
            overlap.total[index],
            min(overlap.holds[:, index].sum(), 3),
            np.einsum("od,nd->on", old, new).max(initial=0) / old.shape[1],  # a like word
            bool(old_kinds and not old_kinds & new_kinds),
            bool(old_kinds & new_kinds),
            repeated,
            bool(owners - before),
            index - anchor <= 2,
            changing[index] > 0,
            changing[index] > 1,
            changing[anchor],
            *(found[name][at] for name in _OF_BOTH for at in (anchor, index)),
            *(found[name][index] for name in _OF_LATER),
        ]
        result.append(Rival(index, signs, _phrases(new_text)))
    return result


def _phrases(text: str) -> set[str]:
    """Its words and pairs of words, of which some are typical of corrections: "from now"."""
    tokens = ["^", *("0" if each.isdigit() else each for each in _TOKEN.findall(text.lower()))]
    return {*tokens, *map(" ".join, pairwise(tokens))}


def _values(
    memory: Memory, index: int, found: list[Word], known: Collection[str]
) -> tuple[np.ndarray, set[str]]:
    """The signs of the vectors of a passage's other words, and what kinds of value they hold."""
    text, kinds, rows = memory.texts[index], set(), []
    for row, word in enumerate(found, len(memory.codes[index]) - len(found)):  # after the speaker
        if word.stem not in known and row >= 0:
            rows.append(row)
            opens_sentence = text[: word.start].rstrip()[-1:] in ".!?"
            if any(map(str.isdigit, word.stem)):
                kinds.add("number")
            elif text[word.start].isupper() and not opens_sentence:
                kinds.add("name")
    return np.unpackbits(memory.codes[index][rows], axis=1).astype(np.float32) * 2 - 1, kinds
