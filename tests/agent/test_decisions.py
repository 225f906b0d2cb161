"""The state that follows from given probabilities."""

import numpy as np
import pytest

from dialogx.agent.tracking.decisions import Decider
from dialogx.agent.tracking.inputs import Said, Step, show
from dialogx.core.slots import KINDS, Slot, Value
from dialogx.core.spelling import units
from dialogx.core.turns import Turn

SLOTS = [Slot("day", "categorical", values=("Monday", "Sunday")), Slot("other")]
TEXTS = {8: ("assistant", "Is sunday fine"), 9: ("user", "no Mon please")}
SUNDAY, MON, PLEASE = 1, 5, 6  # tokens; a [SEP] follows each turn
HELD = Value("Sunday", 0.8, 3, 1, "user")


def decide(state, token=0, listed=0, **kinds):
    said = []
    for position, (role, text) in TEXTS.items():
        spans = [unit[1:] for unit in units(text)]
        said.append(Said(Turn(role=role, text=text, position=position), (0,) * len(spans), spans))
    step = Step(show(said.__getitem__, [0, 1], 1), state, [0, 1])
    chances = [[kinds.get(kind, 0) for kind in KINDS], np.eye(6)[0]]
    pointers = [
        np.eye(size)[[at, at]] for size, at in ((8, token), (8, token), (2, 1), (3, 1 + listed))
    ]
    outputs = [np.log(np.array(each) + 1e-9) for each in (chances, *pointers)]
    return Decider(SLOTS, {"day": {"mon": "Monday"}}).state_after(step, outputs).get("day")


@pytest.mark.parametrize(
    ("state", "given", "expected"),
    [
        ({}, {"span": 1, "token": SUNDAY}, Value("Sunday", 1, 9, 8, "assistant")),
        ({}, {"span": 1, "token": MON}, Value("Monday", 1, 9, 9, "user")),
        ({}, {"span": 0.9, "keep": 0.1, "token": PLEASE}, None),
        ({}, {"choice": 1}, Value("Monday", 1, 9, 9, "choice")),
        ({}, {"choice": 1, "listed": 1}, Value("Sunday", 1, 9, 8, "assistant")),
        ({}, {"dontcare": 1}, Value("dontcare", 1, 9, 9, "choice")),
        ({"other": HELD}, {"slot": 1}, Value("Sunday", 0.8, 9, 1, "slot")),
        (
            {},
            {"keep": 0.4, "span": 0.35, "choice": 0.25, "token": MON},
            Value("Monday", 0.6, 9, 9, "user"),
        ),
        ({"day": HELD}, {"delete": 0.6, "keep": 0.4}, None),
        ({"day": HELD}, {"delete": 0.4, "keep": 0.6}, Value("Sunday", 0.6, 3, 1, "user")),
        ({"day": HELD}, {"span": 1, "token": SUNDAY}, HELD),
        (
            {"day": Value("Monday", 0.5, 3, 3, "user")},
            {"span": 1, "token": MON},
            Value("Monday", 1, 9, 9, "user"),
        ),
    ],
)
def test_the_likeliest_value_with_its_source(state, given, expected):
    assert decide(state, **given) == expected
