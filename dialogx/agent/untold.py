"""Whether a reply about the user really got its answer from the chat.

Asked "What is my dog called?" by someone who never said, a small decoder names a dog.
"""

import re
from collections.abc import Sequence

from dialogx.core.cues import others, questions
from dialogx.core.settings import Settings
from dialogx.core.turns import Hit
from dialogx.core.words import FRAMING, all_words, stems

_FLOOR = 0.65  # of answer_score; a turn that scores less holds the reply's words by chance
# A reply that tells users something about themselves, and is not advice.
_CLAIM = re.compile(
    r"""yes\b.*\byour\b|(?:(?:yes|no),?\ )?
    (?:your|you(?!['’](?:ll|d)|\ (?:can|could|should|may|might|must|need|will)\b))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_VALUE = re.compile(r"\w*\d\w*|(?<=[\w,] )[\"“]?[A-Z]\w+")
_EMPTY = FRAMING | {"call", "name", "yes", "yet", "haven"}
# People whom the ranker's own list lacks.
_STRANGER = re.compile(
    r"\b(?:(?:class|work|team)mate|step(?:son|daughter)|lodger|couple|next door)s?\b", re.IGNORECASE
)
_OPENING = 4  # words
_OWN_NAME = re.compile(
    r"\bmy (?:first |last |full |sur)?name\b|\bam i called\b|\bwho (?:am i|i am)\b", re.IGNORECASE
)
# Where people say their own name: "I'm Ana", "Ana here", "Thanks, Ana", or "Ana." when asked.
_INTRODUCTION = re.compile(
    r"""(?:\b(?:my\ (?:\w+\ |sur)?|the\ |^)name|\bi(?:['’]?m|\ am|\ go\ by)|\bcalls?\ me|\bthis\ is
    |\bit['’]?s)\b(?:\W+\w+){1,3}|\b\w+\ (?:\w+\ )?(?:here|speaking)\b
    |(?:^|[,\n])\ ?\w+(?:[\ '’-]\w+){,2}[.!]?$""",
    re.IGNORECASE | re.VERBOSE,
)


def is_invented(reply: str, context: Sequence[Hit], settings: Settings) -> bool:
    """It states a fact about the user that no turn of `context` bears out."""
    if not _CLAIM.match(reply):
        return False
    *earlier, message = context
    asked = " ".join(questions(message.excerpt))
    sources = [
        hit.excerpt
        for hit in earlier
        if hit.score >= _FLOOR * settings.answer_score and not _is_anothers(hit.excerpt, asked)
    ]
    sources.append(message.excerpt.replace(asked, ""))
    if _OWN_NAME.search(asked):  # or else the cat's would do
        sources = [found for text in sources for found in _INTRODUCTION.findall(text.strip())]
    sources.append(settings.persona or "")
    known = {stem for text in sources for stem in stems(text)}
    given = set() if reply.lower().startswith("yes") else set(stems(asked))
    new = [stem for stem in stems(reply) if stem not in _EMPTY and stem not in given]
    values = set(stems(" ".join(_VALUE.findall(reply)))) - given
    if values:
        return not values <= known
    # The answer comes last, and the words before it may be the decoder's own.
    return not any(stem in known for stem in new[-2:])


def _is_anothers(text: str, asked: str) -> bool:
    """The turn opens with someone else and leaves the user out, and the question names nobody."""
    words = all_words(text)
    mine = {"i", "me", "us"} & set(words) or {"my", "our"} & set(words[_OPENING:])
    return _has_other(" ".join(words[:_OPENING])) and not mine and not _has_other(asked)


def _has_other(text: str) -> bool:
    return bool(others(text) or _STRANGER.search(text))
