import asyncio
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from dialogx import Agent, DialogxError
from dialogx.core.errors import ConflictError, NotFoundError
from dialogx.core.turns import Chat, Message
from dialogx.corpora import read_chats
from dialogx.db.audit import Audit
from dialogx.db.database import Database
from dialogx.db.erasure import erase
from dialogx.db.imports import store_chats
from dialogx.db.mirror import record

EVENTS = [
    {"timestamp": 1711890300.1234567 + at} | event
    for at, event in enumerate(
        [
            {"event": "user", "text": "before the restart"},
            {"event": "restart"},
            {"event": "session_started"},
            {"event": "user", "text": "Hi"},
            {"event": "slot", "name": "day", "value": "sunday"},
            {"event": "bot", "text": None, "data": {"image": "cat.png", "buttons": None}},
            {"event": "action", "name": "utter_oops"},
            {"event": "bot", "text": "undone"},
            {"event": "undo"},
            {"event": "user", "text": "rewound"},
            {"event": "rewind"},
            {"event": "user", "text": "EXTERNAL: remind", "metadata": {"is_external": True}},
            {"event": "bot", "text": "Bye", "metadata": {"dialogx": {"key": "rasa:1/reply"}}},
        ]
    )
]
STANDING = [("user", "Hi"), ("assistant", '{"image": "cat.png"}'), ("assistant", "Bye")]
TRACKER = {"sender_id": "ana", "slots": {}, "events": EVENTS}


def read(*records, indent=None):
    Path("rasa.json").write_text("\n".join(json.dumps(each, indent=indent) for each in records))
    return list(read_chats("rasa.json"))


def said(chat):
    return [(message.role, message.text) for message in chat.messages]


def write_events(path, *senders):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            "CREATE TABLE events (id INTEGER PRIMARY KEY, sender_id, type_name, data)"
        )
        rows = [(sender, e["event"], json.dumps(e)) for e in EVENTS for sender in senders]
        connection.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?)", rows)


@pytest.fixture
def database():
    with closing(Database("own.db")) as database:
        yield database


def test_every_form_of_dump_gives_the_turns_that_stand():
    ((chat),) = read(TRACKER)
    assert (chat.id, said(chat)) == ("ana", STANDING)
    assert chat.messages[0].time.isoformat() == "2024-03-31T13:05:03.123457+00:00"
    assert read(TRACKER, indent=2) == read([TRACKER]) == [chat]
    lines = [event | {"sender_id": sender} for event in EVENTS for sender in ("ana", "bo")]
    assert read(*lines) == read(lines) == read(TRACKER, TRACKER | {"sender_id": "bo"})
    write_events("rasa.db", "ana", "bo")
    assert list(read_chats("rasa.db")) == list(read_chats("sqlite:///rasa.db")) == read(lines)


def test_silent_and_anonymous_senders_are_left_out(caplog):
    silent = {"sender_id": "bo", "events": EVENTS[:3]}
    assert read(silent, TRACKER | {"sender_id": "default"}, TRACKER) == read(TRACKER)
    assert "line 2: The sender 'default' was left out" in caplog.text


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (EVENTS[0], ": These events belong to nobody"),
        (TRACKER | {"events": None}, ": This tracker has no events"),
        (TRACKER | {"events": [{"event": "user", "text": "a"}]}, ', event 1: .* no "timestamp"'),
        (TRACKER | {"events": [EVENTS[0], 3]}, ", event 2: The record has another shape"),
    ],
)
def test_a_bad_dump_is_reported_with_its_place(bad, message):
    with pytest.raises(DialogxError, match=rf"rasa\.json, line 2{message}"):
        read(TRACKER, bad)


def test_an_import_can_be_repeated_after_a_rewind_and_copied(database):
    assert store_chats(database, read(TRACKER | {"events": EVENTS[:10]})) == {"ana": 5}
    assert store_chats(database, read(TRACKER)) == {"ana": 1}
    assert store_chats(database, read(TRACKER)) == {"ana": 0}
    ((stored),) = read_chats("own.db")
    assert stored.messages == read(TRACKER)[0].messages
    with closing(Database("copy.db")) as copy:
        store_chats(copy, [stored])
        store_chats(copy, read(TRACKER))
    assert said(next(read_chats("copy.db"))) == STANDING


def test_an_import_is_all_or_nothing(database):
    one, other = (Chat("bo", [Message(role="user", text=text)]) for text in "ab")
    with pytest.raises(ConflictError):
        store_chats(database, [*read(TRACKER), one, other])
    with pytest.raises(NotFoundError):
        Audit(database).find("ana")


def test_what_was_erased_does_not_come_back(database):
    write_events("own.db", "ana", "bo", "cy")
    store_chats(database, read(TRACKER, TRACKER | {"sender_id": "bo"}))
    erase(database, "ana")
    assert store_chats(database, read(TRACKER)) == {}
    assert [chat.id for chat in read_chats("own.db")] == ["bo", "cy"]


def test_dialogx_s_own_database(any_db):
    time = read(TRACKER)[0].messages[0].time
    chat = Chat("bo", [Message(role="user", text="a\0", name="Bo", time=time, state={"a": "b"})])
    with closing(Database(any_db)) as database:
        store_chats(database, [chat])
    assert list(read_chats(any_db)) == [chat]


def test_a_wrong_database_is_reported_and_left_alone():
    with closing(sqlite3.connect("other.db")) as connection:
        connection.execute("CREATE TABLE events (id)")
    before = Path("other.db").read_bytes()
    for source, message in [
        ("other.db", "has neither dialogx's tables nor Rasa's"),
        ("sqlite:///gone.db", "There is no history at"),
        ("mysql://me:s3cret@host/db", "does not store in 'mysql'"),
        ("postgresql://me:s3@cret@host/db", "%40"),
    ]:
        with pytest.raises(DialogxError, match=message) as caught:
            list(read_chats(source))
        assert "cret" not in str(caught.value)
    assert Path("other.db").read_bytes() == before and not Path("gone.db").exists()


def test_the_command_takes_a_url(tiny):
    write_events("rasa.db", "ana")
    command = [sys.executable, "-m", "dialogx", "import", "sqlite:///rasa.db"]
    done = subprocess.run([*command, "--model", tiny / "llama"], capture_output=True, text=True)
    assert "Stored 6 new turns" in done.stdout, done.stderr


def test_the_plug_in_knows_what_was_imported_from_rasa_s_own_store(any_db, database):
    stores = pytest.importorskip("rasa.core.tracker_store")
    from rasa.shared.core.trackers import DialogueStateTracker, EventVerbosity

    from dialogx.components.events import transcript

    url = sa.engine.make_url(any_db)
    store = stores.SQLTrackerStore(
        dialect=url.drivername, host=url.host, port=url.port, db=url.database, username=url.username
    )
    events = [{"parse_data": {}} | event for event in EVENTS]
    asyncio.run(store.save(DialogueStateTracker.from_dict("ana", events)))
    tracker = asyncio.run(store.retrieve_full_tracker("ana"))
    chats = list(read_chats(any_db))
    assert chats == read(tracker.current_state(EventVerbosity.ALL)) == read(TRACKER)
    assert store_chats(database, chats) == {"ana": 6}
    assert record(database, "ana", transcript(list(tracker.events)))
    assert Audit(database).find("ana").turns == 6


def test_importing_trackers_twice_adds_only_what_is_new(command, tiny):
    def load(events):
        read(TRACKER | {"events": events})
        return command("import", "rasa.json", "--db", "own.db", "--model", tiny / "llama")

    assert "Stored 0 new" not in load(EVENTS)
    assert "Stored 0 new turns" in load(EVENTS)
    later = {"event": "user", "text": "My cat is Miso", "timestamp": EVENTS[-1]["timestamp"] + 1}
    assert "Stored 1 new turns" in load([*EVENTS, later])
    with Agent("own.db", tiny / "llama") as agent:
        hits = sorted(agent.recall("ana", "cat", k=99), key=lambda hit: hit.position)
    assert [(hit.role, hit.text) for hit in hits] == [*STANDING, ("user", later["text"])]
