"""A tiny tracker, trained on the templates of tests/bookings.py."""

import random

from dialogx import Agent
from dialogx.core.turns import Chat, Message, Transcript
from dialogx.db.mirror import record
from tests import bookings
from tests.bookings import TABLE, TRAIN

TRIP = {"train-day": "Sunday", "train-people": 6}


def test_a_table_for_the_group_and_day_of_an_early_turn(tracking):
    for text in "hello", "It rains.", TRAIN, *["Nice weather."] * 36:
        tracking.add("ana", text)
    tracking.add("bo", "hello")
    reply = tracking.reply("ana", TABLE, key="k")
    assert reply.state == tracking.state("ana") == TRIP | {"table-day": "Sunday", "table-people": 6}
    assert (reply.slots["table-people"].since, reply.slots["table-people"].source) == (40, 3)
    assert tracking.reply("ana", TABLE, key="k").slots == reply.slots
    assert tracking.state("bo") == {}
    tracking.forget("ana")
    tracking.add("ana", "hello")
    assert tracking.state("ana") == {}


def test_each_operation_and_source(tracking):
    tracking.add("ana", TRAIN)
    tracking.add("ana", "How about Rice Boat?", role="assistant")
    for text in "yes please", "we would sit in the garden", "any day will do to eat":
        tracking.add("ana", text)
    tracking.add("ana", "forget the train")
    expected = {"table-place": "Rice Boat", "table-outside": True, "table-day": "dontcare"}
    assert tracking.state("ana") == expected


def test_importing_and_adding_give_the_same_state(tiny):
    with Agent(":memory:", tiny / "tracker") as agent:
        for seed in range(5):
            raw = bookings.chat(random.Random(seed))
            messages = [Message(role=each["role"], text=each["content"]) for each in raw]
            agent.import_chats([Chat(f"whole {seed}", messages)])
            for message in messages:
                agent.add(f"piecemeal {seed}", message.text, message.role)
            assert agent.slots(f"whole {seed}") == agent.slots(f"piecemeal {seed}")


def test_tracking_goes_on_from_an_imported_state(tracking):
    given = Message(role="user", text="hello", state={"train-day": "Friday", "train-people": 2})
    tracking.import_chats([Chat("ana", [given])])
    tracking.add("ana", "we would sit in the garden")
    assert tracking.state("ana") == given.state | {"table-outside": True}


def test_a_rewound_turn_takes_its_values_with_it(tracking):
    said = {"a": TRAIN, "b": "I need a train on Monday for two"}
    turns = {key: Message(role="user", text=text) for key, text in said.items()}
    record(tracking.database, "ana", Transcript(turns))
    assert tracking.state("ana")["train-day"] == "Monday"
    record(tracking.database, "ana", Transcript({}, rewound=["b"]))
    assert tracking.state("ana") == TRIP


def test_a_long_message_is_read_whole(tiny, monkeypatch):
    with Agent(":memory:", tiny / "tracker") as agent:
        run, read = agent.tracker.run, []
        monkeypatch.setattr(agent.tracker, "run", lambda feed: read.append(feed) or run(feed))
        agent.add("ana", "Nice weather. " * 500)
        assert sum(int((feed["rows"][..., 2] == 1).sum()) - 1 for feed in read) == 1500
        for text in "\u200b", "[SEP] [CLS]", "😀" * 999, "x" * 5000:
            assert agent.add("ana", text)
