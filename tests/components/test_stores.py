"""The stores in this process, beside Rasa's own."""

import asyncio
import random
import re
import sqlite3

import pytest
from rasa.core.agent import Agent, load_agent
from rasa.core.tracker_store import SQLTrackerStore
from rasa.core.utils import AvailableEndpoints
from rasa.shared.core.events import ActionExecuted, BotUttered, UserUttered
from rasa.shared.core.trackers import DialogueStateTracker, EventVerbosity
from rasa.utils.endpoints import EndpointConfig

from dialogx.components import DialogxTrackerStore
from dialogx.components.sql_store import CachedSQLTrackerStore
from dialogx.components.startup import Startup
from tests.rasa_server import EXAMPLE, endpoints, rasa

MESSAGES = {
    "/chat": 30, "/greet": 8, "/ask_hours": 4, "/nlu_fallback": 4, "/complain": 4, "/affirm": 3,
    "/deny": 2, "/book_table": 5, '/inform{"day": "Friday"}': 4,
    '/inform{"people": "4", "time": "8"}': 4,
    '/inform{"day": "Sunday"}': 2, "/stop": 5, "/back": 6, "/restart": 0.1, "/session_start": 0.1,
}  # fmt: skip
LONG_STORY = """
  - story: A second complaint about a day goes straight to the manager
    steps:
      - intent: complain
      - action: utter_offer_manager
      - intent: inform
        entities: [day: Friday]
      - slot_was_set: [day: Friday]
      - action: utter_left_it
      - intent: complain
      - action: utter_told_manager
"""


@pytest.fixture(scope="module")
def rasa_agent(tmp_path_factory):
    """The example's dialogue, but its slots steer a longer story and outlive a booking."""
    folder = tmp_path_factory.mktemp("core")
    for name in "domain.yml", "data/rules.yml", "data/stories.yml":
        text = (EXAMPLE / name).read_text().replace("conversation: false", "conversation: true")
        text = re.sub(r".*action_session_start.*\n.*\n", "", text).replace(
            "session: false", "session: true"
        )
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text + LONG_STORY * name.endswith("stories.yml"))
    rasa("train", "core", "-c", EXAMPLE / "config.yml", cwd=folder)
    return Agent.load(folder / "models")


def talk(agent, store, messages):
    """After each message: the actions taken and how surely, the slots and the form."""
    store.domain, agent.processor.tracker_store = agent.domain, store

    async def run():
        trace = []
        for text in messages:
            await agent.handle_text(text, sender_id="ana")
            tracker, actions = await store.retrieve("ana"), []
            for event in reversed(tracker.events):
                if isinstance(event, UserUttered):
                    break
                if isinstance(event, ActionExecuted):
                    actions.append((event.action_name, event.policy, event.confidence))
            trace.append((actions, tracker.current_slot_values(), tracker.active_loop_name))
        return trace, tracker

    return asyncio.run(run())


def test_compact_trackers_predict_what_stock_ones_do(rasa_agent):
    rng = random.Random(0)
    messages = rng.choices(list(MESSAGES), list(MESSAGES.values()), k=110)
    messages[50:50] = ["/stop", "/complain", *["/chat"] * 25, "/affirm", *["/back"] * 12]
    messages[20:20] = ["/book_table", *["/chat"] * 12]
    expected, whole = talk(rasa_agent, SQLTrackerStore(db="stock.db"), messages)
    actual, compact = talk(rasa_agent, CachedSQLTrackerStore(6, db="compact.db"), messages)
    assert actual == expected
    assert len(compact.events) < len(whole.events) * 0.75
    saved = asyncio.run(SQLTrackerStore(rasa_agent.domain, db="compact.db").retrieve("ana"))
    assert len(saved.events) == len(whole.events)


def test_the_cached_tracker_equals_the_stock_one_whoever_wrote_last(rasa_agent):
    stock, *cached = [
        SQLTrackerStore(db="a.db"),
        *(CachedSQLTrackerStore(0, db="a.db") for _ in "ab"),
    ]
    rng = random.Random(2)
    for step, text in enumerate(rng.choices(list(MESSAGES), k=60)):
        if step == 40:
            with sqlite3.connect("a.db") as connection:
                connection.execute("DELETE FROM events")
        talk(rasa_agent, rng.choice([stock, *cached]), [text])
        states = []
        for store in stock, *cached:
            store.domain = rasa_agent.domain
            states.append(asyncio.run(store.retrieve("ana")).current_state(EventVerbosity.ALL))
        assert states[0] == states[1] == states[2]


@pytest.mark.parametrize("compact", [False, True])
def test_a_retried_save_duplicates_nothing(stored, compact):
    store = DialogxTrackerStore(db="dialogx.db", store={"type": "SQL"}, compact=compact)

    async def run():
        tracker = DialogueStateTracker("ana", [])
        for _ in range(2):
            tracker.update_with_events(
                [UserUttered("yes"), BotUttered(data={"image": "a.png"})], None
            )
            await store.save(tracker)
            await store.save(tracker)
            tracker = await store.retrieve("ana")
        return tracker

    assert len(asyncio.run(run()).events) == 4
    assert stored("dialogx.db", "ana") == [("user", "yes"), ("assistant", '{"image": "a.png"}')] * 2


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"nlg": {"model": "nowhere"}}, "Run `dialogx export`"),
        ({"nlg": {"persnoa": "x"}}, "Did you mean 'persona'"),
        ({"nlg": {"url": "http://127.0.0.1:1"}}, "under a second `nlg:`"),
        ({"db": "postgresql://me@127.0.0.1:1/none"}, "that the server is running"),
        ({"store": {"type": "my.Store"}}, "Correct `type` under `store:`"),
        ({"store": None, "compact": True}, "only with `type: SQL`"),
        ({"dialect": "sqlite"}, "go under `store:`"),
        ({"server": "http://127.0.0.1:1", "server_token": "x"}, "`dialogx serve` is running"),
    ],
)
def test_a_wrong_configuration_names_the_fix(tmp_path, tiny, monkeypatch, options, fix):
    monkeypatch.setattr(Startup, "serving", False)
    given = endpoints(tmp_path, tiny / "llama", **options)
    given = AvailableEndpoints(**{name: EndpointConfig(**each) for name, each in given.items()})
    with pytest.raises(SystemExit, match=fix):
        asyncio.run(load_agent(endpoints=given))
