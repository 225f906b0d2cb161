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
from dialogx.agent.lexical import Overlap, bm25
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


class Contest(NamedTuple):
    anchor: int  # the best passage so far
    words: list[Word]  # its
    overlap: Overlap  # of each passage with those
    passages: np.ndarray  # that may correct it


def contest(memory: Memory, anchor: int, features: Features, scores: np.ndarray) -> Contest:
    """The same speaker's later statements that may correct `anchor`. `scores` are by row.

    "I sold the Fiat" shares no word with "What car do I drive?", but does with "I drive a Fiat".
    """
    speakers, changing = memory.speaker.values, memory.changing.values
    later = (speakers == speakers[anchor]) & (memory.style(slice(None)).asking < 0.7)
    later[: memory.owners.values.searchsorted(memory.owners.values[anchor], "right")] = False
    if features.third_person:  # friends go back to a subject often, and seldom to correct it
        later &= changing > 0
    found = words(memory.texts[anchor])
    overlap = bm25(memory, sorted({word.stem for word in found}))
    passages, rows = np.flatnonzero(later), np.flatnonzero(later[features.rows])
    by_wording = passages[best(overlap.total[passages] + 0.1 * changing[passages], _BY_WORDING)]
    by_score = features.rows[rows[best(scores[rows], _BY_SCORE)]]
    chosen = np.unique(np.concatenate([passages[:1], by_score, by_wording]))
    return Contest(anchor, found, overlap, chosen)


def rivals(
    memory: Memory, contest: Contest, asked: Collection[str], features: Features
) -> list[Rival]:
    """The signs of each passage of the contest. `features` must have a row for it."""
    anchor, old_words, overlap, passages = contest
    changing, found = memory.changing.values, features.of_passages
    before = {word.stem for word in old_words}
    mean, result = memory.total / len(changing), []
    direction = memory.directions.values[anchor] - mean
    for index in passages.tolist():
        rows = features.rows.searchsorted([anchor, index]).tolist()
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
            *(found[name][at] for name in _OF_BOTH for at in rows),
            *(found[name][rows[1]] for name in _OF_LATER),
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
