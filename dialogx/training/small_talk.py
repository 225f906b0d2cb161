"""Interruptions for labelled chats, which are short and keep to their task as real ones do not."""

import json
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from dialogx.core.turns import ROLES, Message, Turn, numbered

FILE = Path(__file__).with_suffix(".jsonl")  # model-written
_SHARE = 0.3  # of the chats
_EXCHANGES = 2  # stand for a gap of up to this many turns:
_LONGEST_GAP = 24


def interrupted(chat: Sequence[Message], chance: random.Random) -> list[Turn]:
    """Perhaps with small talk, which changes nothing, before a turn that takes up a new slot."""
    turns, openings = numbered(chat), []
    state: dict[str, object] = {}
    for at, turn in enumerate(turns):
        if turn.state is not None:
            if state and turn.state.keys() - state.keys():
                openings.append((at, state))
            state = turn.state
    if not openings or chance.random() > _SHARE:
        return turns
    (at, state), gap = chance.choice(openings), chance.randrange(0, _LONGEST_GAP, 2)
    talk = [
        Message(role=role, text=exchange[role], state=state if role == "user" else None)
        for exchange in chance.sample(_exchanges(), _EXCHANGES)
        for role in ROLES
    ]
    rest = numbered([*talk, *chat[at:]])
    return turns[:at] + [replace(turn, position=turn.position + at + gap) for turn in rest]


@cache
def _exchanges() -> list[dict[str, str]]:
    return list(map(json.loads, FILE.read_text("utf-8").splitlines()))
