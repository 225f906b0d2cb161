"""The example assistant on one real `rasa run`, with the real default model."""

import asyncio
import time
from contextlib import closing

import pytest
import yaml
from rasa.core.tracker_store import SQLTrackerStore
from rasa.shared.core.events import ActionExecuted, BotUttered, SessionStarted, UserUttered
from rasa.shared.core.trackers import DialogueStateTracker

from dialogx.db.database import Database
from dialogx.db.erasure import erase
from tests.rasa_server import EXAMPLE, RASA, Rasa, endpoints
from tests.servers import Process, free_port, listening

GREETING = "Hello! I can book you a table, or we can just talk."
FACT, QUESTION = "My cat is called Miso.", "What is my cat called?"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("assistant")


@pytest.fixture(scope="module")
def db(folder):
    return folder / "dialogx.db"


@pytest.fixture(scope="module")
def action_port():
    return free_port()


@pytest.fixture(scope="module")
def bot(folder, example, default_bundle, action_port):
    actions = {"action_endpoint": {"url": f"http://127.0.0.1:{action_port}/webhook"}}
    listed = yaml.safe_load((EXAMPLE / "endpoints.yml").read_text())["tracker_store"]["fill_slots"]
    given = endpoints(folder, default_bundle, fill_slots=listed)
    with Rasa(folder, example, given | actions) as server:
        yield server.ready()


def said_before_dialogx(folder, sender, text):
    """Two sessions of last week, in Rasa's own store."""
    events = []
    for said, answer in (text, "Noted."), ("bye", "Goodbye!"):
        listen = [ActionExecuted("action_listen") for _ in range(2)]
        user = UserUttered(said, {"name": "goodbye"})
        events += [SessionStarted(), listen[0], user, BotUttered(answer), listen[1]]
    for at, event in enumerate(events):
        event.timestamp = time.time() - 7 * 86400 + at
    store = SQLTrackerStore(db=str(folder / "rasa.db"))
    asyncio.run(store.save(DialogueStateTracker.from_events(sender, events)))


def test_every_turn_is_stored_once_and_a_reply_names_what_it_recalled(bot, db, stored):
    said = [FACT, "hello", "when are you open?", QUESTION]
    answers = [bot.say("ana", text) for text in said]
    assert answers[1] == [GREETING]
    assert "Miso" in answers[3][0]
    expected = [text for pair in zip(said, answers, strict=True) for text in (pair[0], *pair[1])]
    assert [text for _, text in stored(db, "ana")] == expected
    about = bot.generated("ana")[-1]
    assert about["reply_id"] == stored(db, "ana", ["reply"])[-1][0]
    assert (1, FACT) in [(each["position"], each["text"]) for each in about["recalled"]]


def test_history_from_expired_sessions_is_taken_in_and_recalled(bot, folder, db, stored):
    said_before_dialogx(folder, "bo", FACT)
    assert "Miso" in bot.say("bo", QUESTION)[0]
    assert [text for _, text in stored(db, "bo")][:5] == [
        FACT,
        "Noted.",
        "bye",
        "Goodbye!",
        QUESTION,
    ]


def test_what_was_erased_does_not_flow_back(bot, folder, db, stored):
    said_before_dialogx(folder, "cy", FACT)
    bot.say("cy", "hello")
    with closing(Database(db)) as database:
        erase(database, "cy")
    for text in "hello", "/session_start", QUESTION:
        assert "Miso" not in "".join(bot.say("cy", text))
    assert [text for _, text in stored(db, "cy")][:3] == ["hello", GREETING, "/session_start"]


def test_a_restart_ends_recall_but_not_the_log(bot, db, stored):
    for text in FACT, "/restart":
        bot.say("di", text)
    assert "Miso" not in bot.say("di", QUESTION)[0]
    assert [hidden for (hidden,) in stored(db, "di", ["hidden"])] == ["restart"] * 3 + [None] * 2


def test_rewound_turns_are_marked_and_not_recalled(bot, db, stored):
    for text in "hello", FACT, "/back":
        bot.say("ed", text)
    assert "Miso" not in bot.say("ed", QUESTION)[0]
    hidden = [hidden for (hidden,) in stored(db, "ed", ["hidden"])]
    assert hidden == [None] * 2 + ["rewound"] * 3 + [None] * 2


@pytest.mark.parametrize("sender", ["default", None])
def test_the_anonymous_sender_has_no_memory(bot, db, stored, sender):
    bot.say(sender, FACT)
    (answer,) = bot.say(sender, QUESTION)
    assert "Miso" not in answer
    assert "can't answer" not in answer
    assert not {"default", "None"} & {each["conversation"] for each in stored(db)}


def test_parsing_and_predicting_write_nothing(bot, folder, db, stored):
    said_before_dialogx(folder, "flo", FACT)
    before = stored(db)
    bot.call("POST", "/model/parse", {"text": FACT})
    bot.call("POST", "/conversations/flo/predict")
    asked = {"event": "user", "text": FACT, "parse_data": {"intent": {"name": "chat"}}}
    scores = bot.call(
        "POST", "/model/predict", [{"event": "action", "name": "action_listen"}, asked]
    )
    assert max(scores["scores"], key=lambda each: each["score"])["action"] == "utter_dialogx"
    assert stored(db) == before


def test_a_form_goes_on_after_chat(bot):
    bot.say("gus", FACT)
    assert bot.say("gus", "I want to book a table") == ["For which day?"]
    answer, again = bot.say("gus", QUESTION)
    assert ("Miso" in answer, again) == (True, "For which day?")
    assert bot.say("gus", "Friday") == ["For how many people?"]
    assert bot.say("gus", "/nlu_fallback")[-1] == "For how many people?"
    assert bot.say("gus", "4") == ["At what time?"]
    assert bot.say("gus", "19:30") == ["Booked: a table for 4 on Friday at 19:30."]
    assert bot.say("gus", "a table for two please") == ["For which day?"]


def test_a_form_asks_only_for_what_was_never_said(bot, db, stored):
    for text in "hello", "I need a train on Sunday for six", *["/ask_hours"] * 17, "/session_start":
        bot.say("kim", text)
    assert bot.say("kim", "and a table for the same group that day") == ["At what time?"]
    assert bot.say("kim", "7 pm") == ["Booked: a table for six on Sunday at 7 pm."]
    (noted,) = stored(db, "kim", ["slots"])[2]
    assert [(each["value"], each["source"]) for each in noted] == [("Sunday", 3), ("six", 3)]
    assert bot.say("kim", "book a table") == ["For which day?"]  # the booking used them up


def test_a_story_goes_on_after_chat(bot):
    bot.say("hal", "the food was cold")
    for text in FACT, "/nlu_fallback", QUESTION:
        assert len(bot.say("hal", text)) == 1
    assert bot.say("hal", "yes") == ["I have told the manager."]
    events = bot.call("GET", "/conversations/hal/tracker")["events"]
    assert "Memoization" in next(
        e["policy"] for e in events if e.get("name") == "utter_told_manager"
    )


def test_a_custom_action_recalls(bot, db, default_bundle, action_port):
    command = [*RASA[:2], "rasa_sdk", "--actions", "actions", "-p", action_port]
    given = {"DIALOGX_DB": db, "DIALOGX_MODEL": default_bundle, "SANIC_HOST": "127.0.0.1"}
    with Process(command, EXAMPLE, **given) as actions:
        actions.wait_for(lambda: listening(action_port))
        assert bot.say("ida", "search our history for cat") == ["We have not talked before."]
        bot.say("jo", FACT)
        assert bot.say("jo", "search our history for cat")[0].startswith(f"Turn 1: {FACT}")
