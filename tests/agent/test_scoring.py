from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx import Agent
from dialogx.agent.memory import Memory
from dialogx.core.settings import PARTS
from dialogx.core.turns import Chat, Message, numbered

TEXTS = [
    "the",
    "🐈",
    "My cat is Miso.",
    "Is it?",
    "I sold it on 3 May.",
    "Actually 7.",
    "a b " * 150,
]
MESSAGES = st.builds(
    Message,
    role=st.sampled_from(["user", "assistant"]),
    text=st.sampled_from(TEXTS),
    name=st.sampled_from([None, "Ana", "?"]),
    time=st.none() | st.datetimes(timezones=st.just(timezone.utc)),
)


@pytest.fixture(scope="module")
def scorer(tiny):
    with Agent(":memory:", tiny / "llama") as agent:
        yield agent.scorer


@given(st.lists(MESSAGES, min_size=1, max_size=8), st.sampled_from([*TEXTS, "Ana's cat?"]))
def test_scores_are_finite_however_the_memory_was_filled(scorer, chat, text):
    turns, encoded, query = numbered(chat), scorer.encoder.turns(chat), scorer.encoder.query(text)
    at_once, one_by_one = Memory(scorer.relevance), Memory(scorer.relevance)
    at_once.extend(turns, encoded)
    for turn, each in zip(turns, encoded, strict=True):
        one_by_one.extend([turn], [each])
    one, other = (
        scorer.score(memory, query, query.vector, dict.fromkeys(PARTS, 1)).totals
        for memory in (at_once, one_by_one)
    )
    assert np.isfinite(one).all()
    np.testing.assert_allclose(one, other, atol=0.01)


def test_a_weight_multiplies_its_part_alone(agent):
    for text in "My cat is called Miso.", "Nice weather.", "Do you like cats?":
        agent.add("ana", text)
    usual, changed = (
        min(agent.recall("ana", "my cat", weights=weights), key=lambda hit: hit.position).parts
        for weights in ({"words": 1, "speaker": 1}, {"words": 3})
    )
    assert usual["words"] > 0 < usual["speaker"]
    assert changed == pytest.approx(dict.fromkeys(PARTS, 0) | {"words": 3 * usual["words"]})


def test_a_named_day_picks_among_like_turns(agent):
    start = datetime(2024, 3, 1, 12, tzinfo=timezone.utc)
    times = [start + timedelta(days=10 * n) for n in range(5)]
    turns = [Message(role="user", text="I ordered soup.", time=time) for time in times]
    agent.import_chats([Chat("ana", turns)])
    assert agent.recall("ana", "What did I order on 21 March?")[0].position == 3
