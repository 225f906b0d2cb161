from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
import sqlalchemy as sa

from dialogx import Agent
from dialogx.agent.verify import verify
from dialogx.core.times import time_ago
from dialogx.core.turns import Chat, Message, Transcript
from dialogx.db import schema
from dialogx.db.audit import Audit
from dialogx.db.erasure import erase
from dialogx.db.mirror import record

SECRET = "My code is zebra7731."


def said(text, days):
    return Message(role="user", text=text, time=datetime.now(timezone.utc) - timedelta(days=days))


def rows(agent):
    with agent.database.read() as connection:
        tables = schema.metadata.sorted_tables
        return {table.name: connection.execute(sa.select(table)).all() for table in tables}


@pytest.fixture
def aged(any_db, tiny):
    with Agent(any_db, tiny / "llama", max_tokens=4) as agent:
        recent = [said(f"Filler {n}", 1) for n in range(70)]
        agent.import_chats(
            [Chat("ana", [said(SECRET, 100), *recent]), Chat("gone", [said(SECRET, 95)])]
        )
        assert agent.reply("ana", "What is my code?").context[0].text == SECRET
        agent.reply("ana", "Filler?", top_k=0)
        agent.reply("bo", "Hello")
        agent.reply("bo", "Hello again")
        yield agent


def test_old_turns_go_with_every_copy_and_the_rest_stays(aged, tmp_path):
    audit = Audit(aged.database)
    untouched, before = audit.why(conversation="bo"), rows(aged)
    assert erase(aged.database, before=time_ago("90d"), dry_run=True) == (2, 2)
    assert rows(aged) == before
    assert erase(aged.database, before=time_ago("90d")) == (2, 2)
    assert "zebra" not in repr(rows(aged))
    assert not any(b"zebra" in file.read_bytes() for file in tmp_path.glob("any.db*"))
    assert [each["conversation"] for each in audit.conversations()] == ["ana", "bo"]
    assert audit.why(conversation="bo") == untouched
    assert (audit.why(1)["prompt"], "Filler?" in audit.why(2)["prompt"]) == (None, True)
    assert 1 not in [row.position for row in rows(aged)["dialogx_scores"] if row.reply_id < 3]
    assert SECRET not in [hit.text for hit in aged.recall("ana", SECRET, k=100)]
    assert aged.reply("ana", "Still there?").position == 77
    verdict = verify(aged, None)
    assert (verdict.verified, [each.kind for each in verdict.findings]) == (3, ["erased"] * 2)


def test_what_was_erased_is_not_taken_in_again(aged):
    erase(aged.database, before=time_ago("90d"))
    aged.forget("bo")
    for name in "bo", "new":
        turns = {"a": said("old", 91), "b": said("last week", 7), "c": said("later", -0.001)}
        assert record(aged.database, name, Transcript(turns))
    texts = [[t["text"] for t in Audit(aged.database).transcript(name)] for name in ("bo", "new")]
    assert texts == [["later"], ["last week", "later"]]


def test_forget_asks_first_and_a_running_agent_stops_recalling(agent, cli):
    for name in "ana.smith", "bo":
        agent.reply(name, SECRET if name != "bo" else "Hello")
    assert "Would erase 2 turns of 1 conversation." in cli("forget", "-c", "ana.smith", "--dry-run")
    for answer in "n\n", "":
        assert "--yes" in cli("forget", "-c", "ana.smith", stdin=answer, status=1)
    assert agent.recall("ana.smith", "code")
    assert "Erased 2 turns" in cli("forget", "-c", "ana.smith", stdin="y\n")
    stored = b"".join(file.read_bytes() for file in Path().glob("chats.db*"))
    assert (b"zebra" in stored, b"ana.smith" in stored, b"Hello" in stored) == (False, False, True)
    assert len(agent.reply("ana.smith", "What is my code?").context) == 1
    assert "Erased 0 turns" in cli("forget", "--older-than", "90d", "--yes")
    assert "Say what to erase" in cli("forget", "--yes", status=1)
