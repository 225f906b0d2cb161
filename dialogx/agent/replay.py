"""A finished chat, turn by turn as the Agent would have met it: for training and evaluation."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dialogx.agent.answer import unscored
from dialogx.agent.encoder import Encoded
from dialogx.agent.memory import Memory
from dialogx.agent.relevance import Relevance
from dialogx.agent.scoring import Scorer, Scores
from dialogx.core.selection import select
from dialogx.core.turns import ROLES, Hit, Message, Turn, numbered


class Strategy(NamedTuple):
    """What the decoder is given. Unlike a reply's settings, it may leave out the message."""

    top_k: int
    last_m: int
    z: bool

    def __str__(self) -> str:
        turns = [f"top-{self.top_k}"] * bool(self.top_k) + [f"last-{self.last_m}"] * bool(
            self.last_m
        )
        return f"{' + '.join(turns)}, {'Z' if self.z else 'no Z'}" if turns else "Z only"


BASELINE = Strategy(0, 4, False)  # DialoGPT
# The rows of the paper's Table 2 that its own model gives.
ABLATIONS = (
    BASELINE,
    Strategy(0, 0, True),
    Strategy(2, 2, False),
    *(Strategy(4 - m, m, True) for m in range(5)),
)


class Moment(NamedTuple):
    message: Turn
    scores: Scores
    reply: Message  # what was really said next

    def context(self, strategy: Strategy) -> list[Hit]:
        """In time order, with the roles swapped if the user spoke next."""
        scores, (top_k, last_m, _) = self.scores, strategy
        own = len(scores.totals)
        if last_m:
            chosen = select(scores.totals, top_k, last_m) | {own: "message"}
        else:
            chosen = select(np.append(scores.totals, scores.own), top_k, 1)
        message = unscored(self.message)
        hits = [message if at == own else scores.hit(at, why) for at, why in chosen.items()]
        hits = hits or [replace(message, text="", excerpt="")]  # its markup cues the reply
        if self.reply.role == "user":
            return [replace(hit, role=ROLES[hit.role == "user"]) for hit in hits]
        return hits


def reply_positions(chat: Sequence[Message], every_turn: bool) -> set[int]:
    return {at for at, turn in enumerate(chat[1:], 2) if every_turn or turn.role == "assistant"}


def replay(
    scorer: Scorer,
    chat: Sequence[Message],
    encoded: Sequence[Encoded],
    weights: Mapping[str, float],
    positions: Container[int],
) -> Iterator[Moment]:
    """The moment before each turn at one of `positions`, which count from 1."""
    asked = [at for at in range(len(chat) - 1) if at + 2 in positions]
    for at, memory in memories(scorer.relevance, chat, encoded, asked):
        query = scorer.query(chat[at].text, weights)
        scores = scorer.score(memory, query, encoded[at].vector, weights)
        yield Moment(Turn(**vars(chat[at]), position=at + 1), scores, chat[at + 1])


def memories(
    relevance: Relevance, chat: Sequence[Message], encoded: Sequence[Encoded], stops: Iterable[int]
) -> Iterator[tuple[int, Memory]]:
    """One memory as it grows: for each of the rising indices `stops`, the turns before it."""
    turns, memory = numbered(chat), Memory(relevance)
    for at in stops:
        if (known := len(memory.turns)) < at:
            memory.extend(turns[known:at], encoded[known:at])
        yield at, memory
