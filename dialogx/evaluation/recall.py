"""`dialogx eval recall`: how many of a question's evidence turns are among the k recalled."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dialogx.agent.agent import Agent
from dialogx.core.errors import DialogxError
from dialogx.core.progress import progress
from dialogx.core.turns import Chat, check_text
from dialogx.corpora.formats import locomo_turns
from dialogx.corpora.reader import blamed_on, checked_chat, read_records

DEPTHS = (2, 5, 10)
_UNANSWERABLE = 5  # LoCoMo's category of questions that have no answer in the chat


@dataclass(frozen=True)
class Question:
    text: str
    evidence: set[int]  # positions


def evaluate_recall(
    path: Path, model: str | os.PathLike[str] | None = None, device: str | None = None
) -> dict[str, Any]:
    """Mean recall in percent, overall and for each chat. The chats are stored in memory only."""
    cases = list(read_questions(path))
    by_chat = {}
    with Agent(":memory:", model, device) as agent:
        agent.import_chats([chat for chat, _ in cases], show_progress=True)
        with progress("Asking", sum(len(each) for _, each in cases), "question") as bar:
            for chat, questions in cases:
                last = range(len(chat.messages), 0, -1)
                rows = []
                for question in questions:
                    hits = agent.recall(chat.id, question.text, k=max(DEPTHS))
                    rankings = [hit.position for hit in hits], last
                    rows.append([_recalls(ranking, question.evidence) for ranking in rankings])
                    bar.update()
                by_chat[chat.id] = np.array(rows)
    chats = {name: _summary(rows) for name, rows in by_chat.items()}
    return _summary(np.concatenate(list(by_chat.values()))) | {"chats": chats}


def read_questions(path: Path) -> Iterator[tuple[Chat, list[Question]]]:
    """From LoCoMo, or from JSON Lines chats with "questions": [{"question", "evidence"}]."""
    found = False
    for place, record in read_records(path):
        chat = checked_chat(place, record, path.stem)
        with blamed_on(place):
            fields = record if isinstance(record, dict) else {}
            questions = _locomo(fields) if "qa" in fields else _native(fields, len(chat.messages))
        if questions:
            found = True
            yield chat, questions
    if not found:
        raise DialogxError(
            f"{path} has no questions. Give LoCoMo, or add to each chat "
            '"questions": [{"question": "...", "evidence": [positions]}].'
        )


def _native(record: Any, turns: int) -> list[Question]:
    raw = record.get("questions", [])
    questions = [Question(check_text(q["question"], "question"), set(q["evidence"])) for q in raw]
    for question in questions:
        if not question.evidence or not question.evidence <= set(range(1, turns + 1)):
            raise DialogxError(
                f"The evidence for {question.text!r} must list positions from 1 to {turns}."
            )
    return questions


def _locomo(record: Any) -> list[Question]:
    positions = {turn["dia_id"]: at for at, (turn, _) in enumerate(locomo_turns(record), 1)}
    questions = []
    for each in record["qa"]:
        named = re.findall(r"D\d+:\d+", " ".join(each["evidence"]))
        evidence = {positions[name] for name in named if name in positions}
        if evidence and each["category"] != _UNANSWERABLE:
            questions.append(Question(each["question"], evidence))
    return questions


def _recalls(ranking: Sequence[int], evidence: set[int]) -> list[float]:
    return [100 * len(evidence.intersection(ranking[:k])) / len(evidence) for k in DEPTHS]


def _summary(rows: np.ndarray) -> dict[str, Any]:
    """`rows` is [questions, scorers, depths]."""
    recall = {
        scorer: {f"@{k}": round(value, 2) for k, value in zip(DEPTHS, means, strict=True)}
        for scorer, means in zip(("dialogx", "last-k"), rows.mean(0).tolist(), strict=True)
    }
    return {"questions": len(rows), "recall": recall}
