import uuid
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dialogx import DialogxError
from dialogx.core.slots import Value
from dialogx.core.turns import Chat, Message
from dialogx.db.audit import Audit
from dialogx.db.database import Database
from dialogx.db.history import History
from dialogx.db.imports import store_chats
from dialogx.db.slots import Slots


@pytest.fixture
def database(any_db):
    with closing(Database(any_db)) as database:
        yield database


def chat(name, *texts):
    return Chat(name, [Message(role="user", text=text) for text in texts])


def texts(database, name):
    return [turn["text"] for turn in Audit(database).transcript(name)]


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("\0\uffff0'%:\\"), min_size=1))
@example("\uffff0\0\uffff\uffff\n")
@example("'; DROP TABLE dialogx_turns; --")
def test_any_text_comes_back_unchanged(database, text):
    name = f"{uuid.uuid4()}{text}"[:200]
    History(database).append(name, Message(role="user", text=text, name=text), None)
    ((turn),) = Audit(database).transcript(name)
    assert turn["text"] == turn["name"] == text


def test_ids_that_differ_at_all_are_other_conversations(database):
    names = ["ana", "Ana", "ana ", "an%", "ana\0", "ana\uffff0", "1", "01"]
    store_chats(database, [chat(name, name) for name in names])
    assert [texts(database, name) for name in names] == [[name] for name in names]


def test_times_and_states_are_kept(database):
    history, time = History(database), datetime(2024, 3, 1, tzinfo=timezone(timedelta(hours=5)))
    history.append("ana", Message(role="user", text="a", time=time, state={"day": "sunday"}), None)
    stored = history.append("ana", Message(role="assistant", text="b"), None)
    assert next(Audit(database).transcript("ana"))["time"] == time
    assert Slots(database).read(stored).state == {"day": Value("sunday", 1, 1, 1, "given")}


def test_an_import_can_be_repeated_and_extended(database):
    assert store_chats(database, [chat("ana", "a", "a")]) == {"ana": 2}
    assert store_chats(database, [chat("ana", "a", "a"), chat("ana", "a")]) == {"ana": 0}
    assert store_chats(database, [chat("ana", "a", "a", "b")]) == {"ana": 1}
    assert texts(database, "ana") == ["a", "a", "b"]


def test_an_import_that_conflicts_stores_nothing(database):
    store_chats(database, [chat("ana", "a", "b")])
    with pytest.raises(DialogxError, match="another turn 2"):
        store_chats(database, [chat("bo", "x"), chat("ana", "a", "c", "d")])
    assert [each["conversation"] for each in Audit(database).conversations()] == ["ana"]
    assert texts(database, "ana") == ["a", "b"]
