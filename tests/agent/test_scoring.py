from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx import Agent
from dialogx.agent import scope
from dialogx.agent.memory import Memory
from dialogx.core.selection import best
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


def test_a_long_chat_is_narrowed_to_the_turns_that_score_best_in_full(scorer, monkeypatch):
    texts = [f"Weather report number {n}." for n in range(1500)]
    texts[300], texts[700], texts[900] = "My cat is called Miso.", "a b " * 150, "Actually, Tofu."
    chat = [Message(role=("user", "assistant")[n % 2], text=text) for n, text in enumerate(texts)]
    memory, query = Memory(scorer.relevance), scorer.encoder.query("What is my cat called?")
    memory.extend(numbered(chat), scorer.encoder.turns(chat))
    assert len(scope.Scope(memory, query).rows) < 600
    narrow = scorer.score(memory, query, query.vector, dict.fromkeys(PARTS, 1))
    monkeypatch.setattr(scope, "WHOLE", 10**6)
    whole = scorer.score(memory, query, query.vector, dict.fromkeys(PARTS, 1))
    for at in 300, *range(-63, 0):  # it is measured in full, and this part rests on no estimate
        ours, theirs = (each.parts(at % len(texts)) for each in (narrow, whole))
        assert ours["speaker"] == pytest.approx(theirs["speaker"], abs=0.01)
    assert 300 in best(narrow.totals, 2)
    sums = [sum(narrow.parts(at).values()) for at in range(len(texts))]
    np.testing.assert_allclose(sums, narrow.totals, atol=1e-6)
    np.testing.assert_allclose(narrow.summary(), whole.summary())
