"""Which turns answer a question, and which of their words a reply should lean towards.

Left alone, a small decoder often answers "What is my dog called?" with a likely dog's name, or
with the one that was corrected, although the right one stands in its prompt.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dialogx.core.turns import Hit
from dialogx.core.words import about_whom, asking_share, signals_change, words

_RIVAL = 0.7  # a turn with less than this share of the best score would only distract
_PERSONAL = 0.7  # only the chat can answer a question about "me", so less evidence will do
# A reply that opens so either speaks as the user, or says "I'm sorry, as an AI I have no access".
_WRONG_OPENINGS = ("I", "My")


class Grounds(NamedTuple):
    quoted: frozenset[int] = frozenset()  # the positions of the turns that may answer
    favoured: Sequence[str] = ()
    shunned: Sequence[str] = ()
    never_first: Sequence[str] = ()


def grounds(context: Sequence[Hit], least: float) -> Grounds:
    """Nothing, unless the message that ends `context` asks, and a turn scores `least` or more."""
    *earlier, message = context
    best = max(earlier, key=lambda hit: hit.score, default=None)
    bar = least * (_PERSONAL if about_whom(message.excerpt) else 1)
    if best is None or best.score < bar or not asking_share(message.excerpt):
        return Grounds()
    quoted = [hit for hit in earlier if hit.score >= max(bar, _RIVAL * best.score)]
    asked, answer, old = _by_stem(message), _by_stem(best), {}
    before = [hit for hit in quoted if hit.position < best.position and hit.role == best.role]
    lifted = best.parts["correction"] > 0
    if before and (lifted or signals_change(best.excerpt) > 1):
        corrected = max(before, key=lambda hit: hit.score)
        old = _by_stem(corrected)
        if lifted:  # it stays in the prompt, as an ordinary turn
            quoted.remove(corrected)
    shunned = [word for stem, word in old.items() if stem not in asked and stem not in answer]
    return Grounds(
        frozenset(hit.position for hit in quoted),
        [word for stem, word in answer.items() if stem not in asked and stem not in old],
        shunned,
        _WRONG_OPENINGS if best.score >= least and best.role == "user" else (),
    )


def _by_stem(hit: Hit) -> dict[str, str]:
    return {word.stem: hit.excerpt[word.start : word.end] for word in words(hit.excerpt)}
