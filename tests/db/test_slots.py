from contextlib import closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from hypothesis import given
from hypothesis import strategies as st

from dialogx.core.slots import Note, Value
from dialogx.core.turns import Message, Transcript
from dialogx.db import migrations
from dialogx.db.audit import Audit
from dialogx.db.conversations import append_turns
from dialogx.db.database import Database
from dialogx.db.erasure import erase
from dialogx.db.history import History
from dialogx.db.mirror import record
from dialogx.db.slots import Slots

NOW = datetime.now(timezone.utc)


@pytest.fixture
def database(any_db):
    with closing(Database(any_db)) as database:
        yield database


def mention(database, key, value, days_ago=0, name="ana"):
    message = Message(role="user", text="Hi", time=NOW - timedelta(days_ago))
    record(database, name, Transcript({key: message}, notes=[Note(key, "day", "entity", value)]))


def read(database, name="ana"):
    return Slots(database).read(History(database).find(name))


@given(st.lists(st.sampled_from(["mention", "rewind", "spent", "set", "again"]), max_size=12))
def test_the_latest_standing_mention_wins(events):
    with closing(Database(":memory:")) as database:
        record(database, "ana", Transcript({"0": Message(role="user", text="Hi")}))
        standing, used, notes = [], {}, []
        for key, event in enumerate(events, 1):
            if event == "mention":
                mention(database, str(key), key)
                notes.append(Note(str(key), "day", "entity", key))
                standing.append(key)
            elif event == "again":
                record(database, "ana", Transcript({}, notes=notes))
            elif standing and event == "rewind":
                record(database, "ana", Transcript({}, rewound=[str(standing.pop())]))
            elif standing:
                notes.append(Note(str(standing[-1]), "day", event))
                record(database, "ana", Transcript({}, notes=notes[-1:]))
                used[standing[-1]] = used.get(standing[-1]) or event == "spent"
            held = read(database).entities.get("day")
            expected = (standing[-1], bool(used.get(standing[-1]))) if standing else None
            assert (held and (held.value, held.stale)) == expected


def test_values_stay_whole_and_in_their_conversation(database):
    mention(database, "a", {"text": "\0'é", "n": [1.5]})
    mention(database, "a", float("nan"), name="bo")
    assert read(database).entities["day"].value == {"text": "\0'é", "n": [1.5]}
    assert read(database, "bo").entities == {}


def test_tomorrow_does_not_keep(database):
    mention(database, "a", "Sunday", days_ago=1)
    assert not read(database).entities["day"].stale
    mention(database, "b", "tomorrow", days_ago=1)
    assert read(database).entities["day"].stale


def test_erasing_a_turn_erases_the_values_copied_from_it(database, tmp_path):
    mention(database, "a", "Whitsun", days_ago=9)
    mention(database, "b", None)
    copied = {"table": Value("Whitsun", 1, 2, 1, "slot"), "new": Value("x", 1, 2, 2, "user")}
    assert Slots(database).write(History(database).find("ana"), read(database), {2: copied}, 2)
    erase(database, before=NOW - timedelta(5))
    assert read(database)[1:] == ({"new": copied["new"]}, {})
    assert "Whitsun" not in str(list(Audit(database).transcript("ana")))
    assert not any(b"Whitsun" in path.read_bytes() for path in tmp_path.iterdir())
    erase(database, "ana")
    with database.read() as connection:
        for table in "slots", "tracked":
            assert not connection.exec_driver_sql(f"SELECT * FROM dialogx_{table}").all()


def test_a_late_writer_is_refused(database):
    mention(database, "a", None), mention(database, "b", None)
    stored, before = History(database).find("ana"), read(database)
    state = {"day": Value("x", 1, 1, 1, "user")}
    assert Slots(database).write(stored, before, {1: state}, 1)
    assert not Slots(database).write(stored, before, {1: {}}, 1)
    before = read(database)
    record(database, "ana", Transcript({}, rewound=["b"]))
    assert not Slots(database).write(stored, before, {2: {}}, 2)
    assert read(database).state == state


def test_schema_0001_is_read_as_it_is_and_upgraded_by_a_writer(any_db):
    engine = sa.create_engine(any_db.replace("postgresql", "postgresql+psycopg2"), future=True)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "0001")
        message = Message(role="user", text="Hi", state={"day": "sunday"})
        append_turns(connection, "ana", [(None, message)])
    engine.dispose()
    with closing(Database(any_db, read_only=True)) as old:
        before = list(Audit(old).transcript("ana"))
    with closing(Database(any_db)) as new:
        assert list(Audit(new).transcript("ana")) == before
        assert read(new).state["day"].value == "sunday"


def test_a_forms_confirmation_does_not_bring_its_value_back(database):
    roles = ["user", "assistant"] * 2 + ["user"]
    said = {str(at): Message(role=role, text="Hi") for at, role in enumerate(roles, 1)}
    record(database, "ana", Transcript(said, notes=[Note("1", "day", "spent")]))
    for since, stale in (3, True), (5, False):
        state = {"day": Value("Sunday", 1, since, since - 1, "assistant")}
        Slots(database).write(History(database).find("ana"), read(database), {since: state}, since)
        assert read(database).state["day"].stale == stale
