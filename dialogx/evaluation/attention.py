"""Where a zoo model looks as it says each word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dialogx.agent.zoo import Zoo
from dialogx.core.turns import check_text
from dialogx.core.vocabulary import END
from dialogx.core.zoo import VARIANTS


class Attention(NamedTuple):
    """Each array has a row for each word of the reply, which sums to 1."""

    model: str
    turns: list[list[str]]  # as the model read them
    reply: list[str]
    over_turns: np.ndarray
    over_words: np.ndarray | None  # over all turns' words in order, if the model attends to words


def attention(zoo: Zoo, history: Sequence[str], reply: str | None = None) -> Attention:
    """By default for the model's own reply."""
    turns = zoo.turns([check_text(text, "turn") for text in history])
    said = [*zoo.write(history), END] if reply is None else zoo.vocabulary.encode(reply, 256)
    found = zoo.follow(history, said)
    over_turns, over_words = found.get("turns"), found.get("words")
    if over_turns is None:  # a flat model: a turn has what its words have
        starts = np.cumsum([0, *map(len, turns[:-1])])
        over_turns = np.add.reduceat(found["words"], starts, axis=1)
    elif over_words is not None:  # a word has its share of its turn's weight
        over_words = np.einsum("rm,rml->rl", over_turns, over_words)
    *read, spelled = ([zoo.vocabulary.words[token] for token in each] for each in (*turns, said))
    return Attention(VARIANTS[zoo.manifest.arch].title, read, spelled, over_turns, over_words)
