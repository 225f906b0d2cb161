"""Does a message ask for a fact about the user, or about this chat? probes/lookups.py fits this."""

import json
import math
import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from dialogx.core.cues import about_whom, is_remembering, questions
from dialogx.core.words import PASSAGE_CHARS, all_words

WEIGHTS = Path(__file__).with_name("lookups.json")
# Log-odds. From the first, a reply is checked, which seldom harms the answer to another question.
# From the second, the decoder may answer from the chat alone, which would.
POSSIBLE, SURE = -1.0, 2.5
_NO_APOSTROPHE = re.compile(r"\b(what|where|when|who|how)s\b", re.IGNORECASE)


def signs(message: str) -> set[str]:
    """The words and pairs of words in its questions, and what kind they are."""
    asked = _NO_APOSTROPHE.sub(r"\1's", " ".join(questions(message)))
    words = all_words(asked)
    named = any(word[0].isupper() and word[1:2].islower() for word in asked.split()[1:])
    kinds = {"^": True, "NAME": named, "ME": about_whom(asked), "PAST": is_remembering(asked)}
    pairs = map(" ".join, pairwise(["^", *words, "$"]))
    return {*words, *pairs, *(kind for kind, holds in kinds.items() if holds)}


def lookup_odds(message: str, vector: np.ndarray | None) -> float:
    """`vector` is the default encoder's. Without it, the words alone decide, less surely."""
    if len(message) > PASSAGE_CHARS or not questions(message):
        return -math.inf
    weights = _shipped()
    odds = sum(weights["signs"].get(sign, 0) for sign in sorted(signs(message)))
    return odds if vector is None else odds + float((vector - weights["mean"]) @ weights["vector"])


@cache
def _shipped() -> dict[str, Any]:
    return json.loads(WEIGHTS.read_bytes())
