"""Whether a reply about the user really got its answer from the chat.

Asked "What is my dog called?" by someone who never said, a small decoder names a dog.
"""

import re
from collections.abc import Sequence

from dialogx.core.cues import about_whom, others, questions
from dialogx.core.settings import Settings
from dialogx.core.turns import Hit
from dialogx.core.words import FRAMING, all_words, stems

_FLOOR = 0.85  # of answer_score; a turn that scores less holds the reply's words by chance
_SHORT = 1.5  # all scores are lower in a short chat, so the floor is too: by this over its turns
# A reply that tells users something about themselves, and is not advice.
_CLAIM = re.compile(
    r"""(?:yes|the)\b.*\byour\b|(?:(?:yes|no),?\ )?
    (?:your|you(?!['’](?:ll|d)|\ (?:can|could|should|may|might|must|need|will)\b))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_VALUE = re.compile(
    r"\w*\d\w*|(?<=[\w,] )[\"“]?[A-Z]\w+|\b(?:two|three|four|five|six|seven|eight|nine|ten)\b"
)
_EMPTY = FRAMING | {"call", "name", "yes", "yet", "haven"}
# People whom the ranker's own list lacks.
_STRANGER = re.compile(
    r"""\b(?:\w+mate|step(?:son|daughter)|lodger|couple|next\ door|\w*wom[ae]n|(?:post)?m[ae]n
    |pal|teacher|tutor|coach|trainer|manager|landlord|doctor|dentist|physio|barber
    |hairdresser)s?\b""",
    re.IGNORECASE | re.VERBOSE,
)
# A turn about one of these does not answer a question about another.
_KINDS = """cat kitten, dog puppy pup, rabbit bunny, hamster, horse pony, parrot, tortoise,
    sister, brother, mother mum mom, father dad, daughter, son, wife, husband, aunt, uncle,
    niece, nephew, grandmother grandma gran, grandfather grandpa grandad"""
_KIND = {stem: kind for kind in _KINDS.split(",") for stem in stems(kind)}
_OWNED = re.compile(r"\b(?:my|our|a)(?: \w+){1,2}", re.IGNORECASE)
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
    floor = _FLOOR * settings.answer_score * (1 - _SHORT / max(message.position - 1, 1))
    sources = [
        _stated(hit.excerpt)
        for hit in earlier
        if hit.score >= floor and not _is_anothers(hit.excerpt, asked)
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


def _stated(text: str) -> str:
    """To ask how children are kept busy is not to have any."""
    for question in questions(text):
        if about_whom(question) <= 0:
            text = text.replace(question, "")
    return text


def _is_anothers(text: str, asked: str) -> bool:
    """The turn is of a pet or a relative other than the one asked about. Or it opens with someone
    else and leaves the user out, and the question names nobody.
    """
    wanted = _kinds(asked)
    if wanted and not wanted & _kinds(text) and _kinds(" ".join(_OWNED.findall(text))):
        return True
    words = all_words(text)
    mine = {"i", "me", "us"} & set(words) or {"my", "our"} & set(words[_OPENING:])
    return _has_other(" ".join(words[:_OPENING])) and not mine and not _has_other(asked)


def _kinds(text: str) -> set[str]:
    return {_KIND[stem] for stem in stems(text) if stem in _KIND}


def _has_other(text: str) -> bool:
    return bool(others(text) or _STRANGER.search(text))
