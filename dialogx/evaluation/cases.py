"""Which turns of which chats are replied to, and what each reply is scored against."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from dialogx.agent.replay import reply_positions
from dialogx.core.errors import DialogxError
from dialogx.core.turns import Chat
from dialogx.corpora import read_chats, read_references
from dialogx.corpora.files import shown

_NOT_A_LETTER = re.compile(r"[\W_]+")

T = TypeVar("T")


class Case(NamedTuple):
    chat: Chat
    references: dict[int, list[str]]  # of each turn to reply in place of, by position, in order


def read_cases(
    data: str | Path,
    references: str | Path | None = None,
    every_turn: bool | None = None,
    limit: int | None = None,
    personas: bool = False,
) -> list[Case]:
    """By default the turns that have references or, if none has, the assistant's.

    A turn without references has its own text as the only one. `limit` counts whole chats.
    """
    given = [Case(*each) for each in read_references(data, personas)]
    if references is not None:
        given = _joined(given, references)
    only_referenced = every_turn is None and any(each.references for each in given)
    cases = []
    for chat, known in given:
        positions = reply_positions(chat.messages, only_referenced or bool(every_turn))
        if chosen := sorted(positions & known.keys() if only_referenced else positions):
            texts = {at: known.get(at) or [chat.messages[at - 1].text] for at in chosen}
            cases.append(Case(chat, texts))
    if not cases:
        raise DialogxError(
            f"No turn to score in {shown(data)} follows another turn. Give chats in which the "
            f"assistant replies{'' if every_turn else ', or add --every-turn'}."
        )
    return spread(cases, limit)


def spread(items: Sequence[T], limit: int | None) -> list[T]:
    size = min(limit or len(items), len(items))
    return [items[(2 * step + 1) * len(items) // (2 * size)] for step in range(size)]


def leaks(cases: Sequence[Case], seen: Iterable[str | Path]) -> list[bool]:
    """For each reply, whether `seen` has it after the same turn, but for case and punctuation."""
    known = {pair for source in seen for chat in read_chats(source) for pair in _pairs(chat)}
    by_chat = ((_pairs(case.chat), case.references) for case in cases)
    return [pairs[at - 2] in known for pairs, positions in by_chat for at in positions]


def _pairs(chat: Chat) -> list[tuple[str, str]]:
    return list(pairwise(_NOT_A_LETTER.sub("", turn.text.casefold()) for turn in chat.messages))


def _joined(cases: list[Case], source: str | Path) -> list[Case]:
    """By order, since the two files may spell a turn differently."""
    others = list(read_references(source))
    fix = "--references needs the same chats in the same order."
    if not any(found for _, found in others):
        raise DialogxError(f"{shown(source)} holds no references. Leave --references out.")
    if len(others) != len(cases):
        raise DialogxError(
            f"The data has {len(cases):,} chats and {shown(source)} has {len(others):,}. {fix}"
        )
    for number, ((chat, _), (other, _)) in enumerate(zip(cases, others, strict=True), 1):
        if len(chat.messages) != len(other.messages):
            raise DialogxError(
                f"Chat {number:,} has {len(chat.messages):,} turns in the data and "
                f"{len(other.messages):,} in {shown(source)}. {fix}"
            )
    return [Case(case.chat, found) for case, (_, found) in zip(cases, others, strict=True)]
