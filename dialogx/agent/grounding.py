"""Which turns answer a question, and which of their words a reply should lean towards.

Left alone, a small decoder often answers "What is my dog called?" with a likely dog's name, or
with the one that was corrected, although the right one stands in its prompt.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dialogx.core import cues
from dialogx.core.turns import Hit
from dialogx.core.words import words

_RIVAL = 4.0  # a turn that scores this far below the best would only distract
_ADVICE = 1.4  # "How do I ...?" is seldom answered by the chat, so it takes more
_PERSONAL = 0.85  # only the chat can answer a question about "me", so less evidence will do
# A reply that opens so either speaks as the user, or says "I'm sorry, as an AI I have no access".
_WRONG_OPENINGS = ("I", "My")
_DENIAL = "haven't"  # the adapter's "You haven't told me that yet", which it says too readily
_CLEARLY = 1.0  # points above `least` from which that is unlikely to be true


class Grounds(NamedTuple):
    quoted: frozenset[int] = frozenset()  # the positions of the turns that may answer
    favoured: Sequence[str] = ()
    shunned: Sequence[str] = ()
    never_first: Sequence[str] = ()
    most: float = math.inf  # the most that a favoured word may gain, in nats


def grounds(
    context: Sequence[Hit], least: float, adapted: bool = False, lookup: bool = False
) -> Grounds:
    """Nothing, unless the message that ends `context` asks, and a turn scores `least` or more.

    For a `lookup` of a fact about the user, the best turn is quoted however weak, or else the
    message: a decoder that has a quote answers in a few words, which can be checked.

    An `adapted` decoder weighs the quoted turns itself. It is pushed only as far as the best one
    leads the next, since scores are log-odds too.
    """
    *earlier, message = context
    best = max(earlier, key=_score, default=None)
    personal = _PERSONAL if cues.about_whom(message.excerpt) else 1
    bar = least * (_ADVICE if cues.asks_advice(message.excerpt) else personal)
    if best and not cues.asking_share(message.excerpt):  # scored as a statement, for carrying on
        bar += max(best.parts["recency"], 0)
    if best is None or best.score < bar or not _asks_of_the_chat(message.excerpt):
        return Grounds(frozenset([(best or message).position] * lookup))
    quoted = [hit for hit in earlier if hit.score >= max(bar, best.score - _RIVAL)]
    asked, answer, old = _by_stem(message), _by_stem(best), {}
    if adapted:
        rival = max((hit for hit in quoted if hit is not best), key=_score, default=None)
        return Grounds(
            frozenset(hit.position for hit in quoted),
            [word for stem, word in answer.items() if stem not in asked],
            [_DENIAL] * (best.score >= least + _CLEARLY),
            most=max(best.score - max(rival.score if rival else 0, least), 0),
        )
    before = [hit for hit in quoted if hit.position < best.position and hit.role == best.role]
    lifted = best.parts["correction"] > 0
    if before and (lifted or cues.signals_change(best.excerpt) > 1):
        corrected = max(before, key=_score)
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


def _asks_of_the_chat(text: str) -> bool:
    """Shown the user's cat as the answer to "What is your name?", a decoder takes it."""
    asked = " ".join(cues.questions(text))
    return bool(asked) and not cues.is_about_listener(asked)


def _score(hit: Hit) -> float:
    return hit.score


def _by_stem(hit: Hit) -> dict[str, str]:
    return {word.stem: hit.excerpt[word.start : word.end] for word in words(hit.excerpt)}
