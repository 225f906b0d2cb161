"""`dialogx eval context`: do the selected turns hold what the real next reply drew on?"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dialogx.agent.agent import Agent
from dialogx.agent.replay import memories, reply_positions
from dialogx.core.errors import DialogxError
from dialogx.core.evidence import RECENT, common_words, needs
from dialogx.core.progress import progress
from dialogx.core.selection import select
from dialogx.core.turns import Message
from dialogx.corpora import read_chats
from dialogx.evaluation.bootstrap import intervals
from dialogx.evaluation.recall import with_ablations

TOP_K = 2
LAST = f"last-{TOP_K + RECENT}"


def evaluate_context(
    source: str | Path,
    model: str | os.PathLike[str] | None = None,
    device: str | None = None,
    every_turn: bool = False,
) -> dict[str, Any]:
    """The percentage of needed words that top-2 + last-2 holds, and dialogx's lead over each row.

    A word is needed if the next reply, or a new value of the state, has it, and only turns before
    the last two do. It is "unpointed" if none of those turns shares a word with the message.
    """
    chats = [chat.messages for chat in read_chats(source)]
    common, rows = common_words(chats), []
    with (
        Agent(":memory:", model, device) as agent,
        progress("Selecting", len(chats), "chat") as bar,
    ):
        for number, chat in enumerate(chats):
            rows += [(number, *row) for row in _held(agent, chat, common, every_turn)]
            bar.update()
    if not rows:
        raise DialogxError(
            "No reply in this data reuses a word from before the last two turns. Give longer "
            "chats, or add --every-turn."
        )
    groups, pointed_at, found = zip(*rows, strict=True)
    held = {name: np.array([row[name] for row in found], float) for name in found[0]}

    def values(counts: np.ndarray) -> dict[str, float]:
        shares = {name: 100 * (counts * each).sum() / counts.sum() for name, each in held.items()}
        return shares | {f"lead {name}": shares["dialogx"] - shares[name] for name in held}

    result = {}
    for subset, mask in {
        "all": np.ones(len(rows), bool),
        "unpointed": ~np.array(pointed_at),
    }.items():
        if mask.any():
            figures = {
                k: np.round(v, 2).tolist() for k, v in intervals(values, groups, mask).items()
            }
            result[subset] = {
                "words": int(mask.sum()),
                "held": {name: figures[name][0] for name in held},
                "lead": {name: figures[f"lead {name}"] for name in held},  # value, low, high
            }
    return result


def _held(
    agent: Agent, chat: Sequence[Message], common: frozenset[str], every_turn: bool
) -> Iterator[tuple[bool, dict[str, bool]]]:
    replies = reply_positions(chat, every_turn)
    needed = {at: found for at, found in needs(chat, common) if at + 2 in replies}
    encoded = agent.encoder.turns(chat[: max(needed, default=-1) + 1])
    variants = with_ablations(agent.settings.weights)
    for at, memory in memories(agent.relevance, chat, encoded, needed):
        query = agent.encoder.query(chat[at].text)
        scored = agent.scorer.variants(memory, query, encoded[at].vector, variants.values())
        chosen = {LAST: select(np.zeros(at), 0, TOP_K + RECENT)}
        for name, scores in zip(variants, scored, strict=True):
            chosen[name] = select(scores.totals, TOP_K, RECENT)
        for need in needed[at]:
            yield (
                need.pointed_at,
                {name: bool(each.keys() & need.holders) for name, each in chosen.items()},
            )
