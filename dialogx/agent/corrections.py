"""Whether a later passage corrects an earlier one.

"My cat is called Tofu now" corrects "My cat is called Miso"; "My cat is asleep now" does not.
What tells them apart is mostly whether a new value of the same kind stands in the old one's place.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from dialogx.agent.memory import Memory
from dialogx.core.words import CHANGED_BY, stems, words

_OWNER = re.compile(r"\b(?:my|our|a) (\w+)['’]s\b", re.IGNORECASE)


class Signs(NamedTuple):
    shared: float  # how much of the earlier passage's wording it has
    evidence: float  # how well it fits the message, against the earlier passage
    coverage: float  # how much more of the message's wording it has
    change: float  # it has a word like "now" or "moved"
    outright: float  # or one like "actually" or "I sold"
    bound: float  # and then also follows at once, or has the verb that changes this kind of fact
    other: float  # it is about someone else
    impersonal: float  # the earlier passage says "I" or "my", and it does not
    alike: float  # the cosine between its new words and those that they would replace
    unlike: float  # it lacks the number or the name that the earlier passage has


# A logistic regression on model-written cases, rounded. `bound` was set by hand.
_WEIGHTS, _BIAS = Signs(9.3, 11.4, -6.8, 3.7, 1.5, 5, -4.6, -1, 10.2, -6.9), -17.7


def certainty(signs: Signs) -> float:
    """From 0 to 1. It leans to 0, since a false correction hides a true fact."""
    return float(np.interp(np.dot(signs, _WEIGHTS) + _BIAS, (-0.5, 0.5), (0, 1)))


def read_signs(
    memory: Memory,
    earlier: int,
    later: int,
    asked: Collection[str],
    measured: tuple[float, float, float],
) -> Signs:
    """`measured` holds the first three signs."""
    before, after = (set(stems(memory.texts[index])) for index in (earlier, later))
    old, old_kinds = _values(memory, earlier, {*asked, *after})
    if not len(old):  # the old value is named again: "Friday, not Monday"
        old, old_kinds = _values(memory, earlier, asked)
    new, new_kinds = _values(memory, later, {*asked, *before})
    verbs = {verb for stem in before for verb in CHANGED_BY.get(stem, ())}
    owners = set(stems(" ".join(_OWNER.findall(memory.texts[later]))))
    change, about = memory.changing.values[later], memory.about.values
    return Signs(
        *measured,
        change=change > 0,
        outright=change > 1,
        bound=change > 1 and (later - earlier <= 2 or bool(verbs & after)),
        other=about[later] < 0 <= about[earlier] or bool(owners - before),
        impersonal=about[later] < 1 == about[earlier],
        alike=np.einsum("od,nd->on", old, new).max(initial=0) / old.shape[1],
        unlike=bool(old_kinds and not old_kinds & new_kinds),
    )


def _values(memory: Memory, index: int, known: Collection[str]) -> tuple[np.ndarray, set[str]]:
    """The signs of the vectors of a passage's other words, and what kinds of value they hold."""
    text, kinds, rows = memory.texts[index], set(), []
    found = words(text)
    for row, word in enumerate(found, len(memory.codes[index]) - len(found)):  # after the speaker
        if word.stem not in known and row >= 0:
            rows.append(row)
            opens_sentence = text[: word.start].rstrip()[-1:] in ".!?"
            if any(map(str.isdigit, word.stem)):
                kinds.add("number")
            elif text[word.start].isupper() and not opens_sentence:
                kinds.add("name")
    return np.unpackbits(memory.codes[index][rows], axis=1).astype(np.float32) * 2 - 1, kinds
