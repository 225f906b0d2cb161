"""Chats with questions about them, each labelled with the turns that answer it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Chat, check_text
from dialogx.corpora.formats import locomo_turns
from dialogx.corpora.reader import blamed_on, checked_chat, read_entries

_UNANSWERABLE = 5  # LoCoMo's category of questions that have no answer in the chat


@dataclass(frozen=True)
class Question:
    text: str
    evidence: set[int]  # positions


def read_questions(source: str | Path) -> Iterator[tuple[Chat, list[Question]]]:
    """Every chat, with its questions if it has any."""
    for place, record, stem in read_entries(source):
        chat = checked_chat(place, record, stem)
        with blamed_on(place):
            fields = record if isinstance(record, dict) else {}
            if "qa" in fields:
                questions = _locomo(fields)
            else:
                questions = [_native(q, len(chat.messages)) for q in fields.get("questions") or []]
        yield chat, questions


def _native(raw: Any, turns: int) -> Question:
    text, evidence = check_text(raw["question"], "question"), set(raw["evidence"])
    if not evidence or not all(type(at) is int and 1 <= at <= turns for at in evidence):
        raise DialogxError(f"The evidence for {text!r} must list positions from 1 to {turns}.")
    return Question(text, evidence)


def _locomo(record: Any) -> list[Question]:
    positions = {turn["dia_id"]: at for at, (turn, _) in enumerate(locomo_turns(record), 1)}
    questions = []
    for each in record["qa"]:
        named = re.findall(r"D\d+:\d+", " ".join(each["evidence"]))
        evidence = {positions[name] for name in named if name in positions}
        if evidence and each["category"] != _UNANSWERABLE:
            questions.append(Question(each["question"], evidence))
    return questions
