"""`dialogx eval recall`: how many of a question's evidence turns are among the k recalled."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dialogx.agent.agent import Agent
from dialogx.agent.encoder import spoken
from dialogx.agent.lexical import bm25
from dialogx.agent.memory import Memory
from dialogx.core.errors import DialogxError
from dialogx.core.progress import progress
from dialogx.core.selection import best
from dialogx.core.settings import PAPER_WEIGHTS
from dialogx.core.turns import Chat, numbered
from dialogx.corpora.questions import Question, read_questions
from dialogx.evaluation.minilm import MiniLM

DEPTHS = (2, 5, 10)


def evaluate_recall(
    source: str | Path,
    model: str | os.PathLike[str] | None = None,
    device: str | None = None,
    minilm: bool = True,
    note: Callable[[str], None] = print,
) -> dict[str, Any]:
    """Each scorer's mean recall in percent, overall and for each chat. Nothing is stored."""
    cases = [(chat, questions) for chat, questions in read_questions(source) if questions]
    if not cases:
        raise DialogxError(
            "This data has no questions. Give LoCoMo, add to each chat "
            '"questions": [{"question": "...", "evidence": [positions]}], '
            "or run `dialogx eval context`, which needs none."
        )
    by_chat: dict[str, list[dict[str, list[float]]]] = {}
    with Agent(":memory:", model, device) as agent:
        try:
            peer = MiniLM(agent.device) if minilm else None
        except DialogxError as error:
            peer = None
            note(f"The MiniLM row is left out. {error}")
        with progress("Asking", sum(len(each) for _, each in cases), "question") as bar:
            for chat, questions in cases:
                for row in _recalls(agent, peer, chat, questions):
                    by_chat.setdefault(chat.id, []).append(row)
                    bar.update()
    chats = {name: _summary(rows) for name, rows in by_chat.items()}
    return _summary([row for rows in by_chat.values() for row in rows]) | {"chats": chats}


def with_ablations(weights: Mapping[str, float]) -> dict[str, Mapping[str, float]]:
    used = [part for part, weight in weights.items() if weight]
    without = {f"without {part}": {**weights, part: 0} for part in used if len(used) > 1}
    return {"paper": PAPER_WEIGHTS, "dialogx": weights, **without}


def _recalls(
    agent: Agent, peer: MiniLM | None, chat: Chat, questions: list[Question]
) -> Iterator[dict[str, list[float]]]:
    turns, memory = numbered(chat.messages), Memory(agent.relevance)
    memory.extend(turns, agent.encoder.turns(turns))
    vectors = peer.directions([spoken(turn.text, turn.name) for turn in turns]) if peer else None
    variants = with_ablations(agent.settings.weights)
    for question in questions:
        query = agent.encoder.query(question.text)
        totals = {
            "last-k": np.arange(len(turns)),
            "BM25": np.maximum.reduceat(bm25(memory, query.stems).total, memory.starts.values),
        }
        if peer and vectors is not None:
            totals["MiniLM"] = np.einsum("td,d->t", vectors, peer.directions([question.text])[0])
        scored = agent.scorer.variants(memory, query, query.vector, variants.values())
        totals |= {name: scores.totals for name, scores in zip(variants, scored, strict=True)}
        found = {name: (best(each, max(DEPTHS)) + 1).tolist() for name, each in totals.items()}
        wanted = question.evidence
        yield {
            name: [100 * len(wanted.intersection(ranking[:k])) / len(wanted) for k in DEPTHS]
            for name, ranking in found.items()
        }


def _summary(rows: list[dict[str, list[float]]]) -> dict[str, Any]:
    means = {name: np.mean([row[name] for row in rows], 0).round(2).tolist() for name in rows[0]}
    recall = {
        name: {f"@{k}": value for k, value in zip(DEPTHS, values, strict=True)}
        for name, values in means.items()
    }
    return {"questions": len(rows), "recall": recall}
