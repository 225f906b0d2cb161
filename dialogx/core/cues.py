"""What the wording of English text says about it: a question, a change, whom it is about."""

import re
from typing import NamedTuple

from dialogx.core.words import stems

_SENTENCE = re.compile(r".*?(?:[.!?]+[\"'”’)]*\s+|[。！？\n]\s*|$)", re.DOTALL)
# A question mark or, as many people type none, a question's opening in a sentence left unclosed.
_QUESTION = re.compile(
    r"""[?？؟]|^\s*(?:please\ )?(?:remind\ me|(?:(?:tell|give)\ me|repeat)\ (?:my|our|wh|how)
    |(?:what|where|when|who|which|how|why|do\ you)\b[^.!]*$)""",
    re.IGNORECASE | re.VERBOSE,
)
# More of the latter: with no apostrophe either, or to be answered with yes or no.
_HASTY_QUESTION = re.compile(
    r"""^\s*(?:(?:what|where|when|who|how)s|(?:can|could)\ you\ (?:tell|remind)
    |(?:do|does|did|am|is|are|was|were|has)\ (?:i|we|my|our)|have\ (?:i|we))\b[^.!]*$""",
    re.IGNORECASE | re.VERBOSE,
)
_FIRST_PERSON = re.compile(
    r"\b(?:i|my|mine|we|our|(?<!tell )(?<!give )(?<!show )(?:me|us))\b", re.IGNORECASE
)
_SOMEONE_ELSE = re.compile(
    r"""\b(?:(?:my|our|a|the)\ (?:\w+\ )?)?(?:friend|(?:flat|room|house)?mate|neighbou?r|boss
    |colleague|co-?worker|guy|someone|brother|sister|cousin|uncle|aunt|niece|nephew|mum|mom|mother
    |dad|father|parent|wife|husband|partner|spouse)s?\b""",
    re.IGNORECASE | re.VERBOSE,
)
_CHANGE = re.compile(
    r"""\b(?:actually|now|instead|new|no\ longer|any\ ?more|these\ days|turns\ out|scratch\ that
    |oops|wrong|mistake|mis(?:spoke|read|typed)|meant|correction|updated?|changed?|moved|relocated
    |switched|swapped|replaced|renamed|push(?:ed)?|postponed|rescheduled|cancell?ed|sold|quit
    |dropped|upgraded|second\ thoughts|make\ (?:it|that)|scrap|rather\ than|disregard|apparently
    |after\ all|bumped|shifted|upped|raised|lowered|nope|turned\ out|ended\ up
    |given\ (?:me|us))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_OUTRIGHT_CHANGE = re.compile(
    r"""^actually|\b(?:correction|instead|no\ longer|any\ ?more|scratch\ that|change\ of\ plans?
    |(?:i|we)(?:['’]ve|\ have|\ just|\ finally){0,3}
    \ (?:changed|moved|relocated|switched|swapped|replaced|sold|quit|dropped|meant|misspoke))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_TIME = re.compile(
    r"""\b(?:yesterday|today|tonight|tomorrow|ago|recently|just|weekend|since
    |(?:mon|tues|wednes|thurs|fri|satur|sun)day|\d+(?:st|nd|rd|th|\ ?[ap]m)|(?:19|20)\d\d
    |(?:last|next|this)\ (?:night|morning|week|month|year|spring|summer|autumn|fall|winter
    |mon|tues?|wed|thurs?|fri|sat|sun))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_ASKS_WHEN = re.compile(
    r"^\W*when\b|\bhow long\b|\b(?:what|which) (?:time|day|date|month|year)\b", re.IGNORECASE
)
_YOU = re.compile(r"\b(?:you|your|u|ur)\b", re.IGNORECASE)
_LISTENERS = re.compile(
    r"\b(?:your|ur|are you(?! able)|do you (?:like|love|live|own|have an?))\b", re.IGNORECASE
)
_POINTER = re.compile(r"\b(?:it|that|this|one|they|them|those|there|he|she)\b", re.IGNORECASE)
_VALUE = re.compile(r"\d|(?<=[a-z] )[A-Z][a-z]|[\"“]")
_REMEMBERING = re.compile(
    r"\b(?:remember|remind|recall|earlier|again|forgot\w*|did|was|told|said|mentioned)\b",
    re.IGNORECASE,
)
_RECALLS_A_REPLY = re.compile(
    r"""\b(?:did\ you|you(?:['’](?:d|ve)|\ had|\ have)?\ (?:said|told|gave|wrote|sent|put|\w{3,}ed)
    |your\ (?:\w+\ )?(?:advice|answer|suggestion|recommendation|tip|idea|trick|pick|rule))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_REQUEST = re.compile(
    r"^(?:yes|yeah|no|ok|okay|sure)\b|\b(?:please|can|could|would|need|want|like|thanks?|also)\b",
    re.IGNORECASE,
)
_ADVICE = re.compile(r"\b(?:(?:should|could|can|shall)|how (?:do|would)) (?:i|we)\b", re.IGNORECASE)
_NEXT_SENTENCE = re.compile(r"[.!?]\s+\w")


def questions(text: str) -> list[str]:
    sentences = _SENTENCE.findall(text)
    return [each for each in sentences if _QUESTION.search(each) or _HASTY_QUESTION.match(each)]


def asking_share(text: str) -> float:
    """The share of `text` that stands in plain questions. Logged scores depend on this rule."""
    return sum(map(len, filter(_QUESTION.search, _SENTENCE.findall(text)))) / max(len(text), 1)


def about_whom(text: str) -> int:
    """1 if the speaker speaks of themselves, -1 if only of someone they know, or else 0."""
    rest, others = _SOMEONE_ELSE.subn("", text)
    return 1 if _FIRST_PERSON.search(rest) else -min(others, 1)


def others(text: str) -> set[str]:
    """The stems of the people whom `text` speaks of: "my sister", "a friend"."""
    return {stem for found in _SOMEONE_ELSE.findall(text) for stem in stems(found)[-1:]}


class Style(NamedTuple):
    """What a passage is like, whatever is asked of it."""

    asking: float
    myself: bool
    others: bool
    you: bool
    time: bool
    value: bool  # a number, a name or a title


def style(text: str) -> Style:
    patterns = _SOMEONE_ELSE, _YOU, _TIME, _VALUE
    found = (bool(pattern.search(text)) for pattern in patterns)
    return Style(asking_share(text), about_whom(text) > 0, *found)


def asks_when(text: str) -> bool:
    return bool(_ASKS_WHEN.search(text))


def has_pointer(text: str) -> bool:
    """A word like "it", which stands for something said nearby."""
    return bool(_POINTER.search(text))


def signals_change(text: str) -> int:
    """2 if `text` corrects or updates something outright, 1 if it has a word that may, or 0."""
    return 1 + bool(_OUTRIGHT_CHANGE.search(text)) if _CHANGE.search(text) else 0


def is_remembering(text: str) -> bool:
    return bool(_REMEMBERING.search(text))


def recalls_a_reply(text: str) -> bool:
    """It is about what the listener said: "Which book did you recommend?"."""
    return bool(_RECALLS_A_REPLY.search(text))


def is_about_listener(text: str) -> bool:
    """About them, and neither about the speaker nor about what was said."""
    return bool(_LISTENERS.search(text)) and not (
        about_whom(text) or is_remembering(text) or recalls_a_reply(text)
    )


def is_request(text: str) -> bool:
    """Or an answer to one: the words with which a task moves on."""
    return bool(_REQUEST.search(text))


def is_remark(text: str) -> bool:
    """The speaker tells of themselves, and asks for nothing."""
    return bool(_FIRST_PERSON.match(text)) and not (questions(text) or is_request(text))


def asks_advice(text: str) -> bool:
    return bool(_ADVICE.search(text))


def has_sentences(text: str) -> bool:
    return bool(_NEXT_SENTENCE.search(text))
