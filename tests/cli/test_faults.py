"""A full disk, a locked database, Ctrl-C and input past the limits. Each loses nothing."""

import gzip
import json
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from dialogx import Agent, DialogxError
from dialogx.core.turns import MAX_DEPTH, Chat, Message
from dialogx.corpora import read_chats
from dialogx.corpora.schemas import read_schema
from tests.tiny import TEXTS, write_chats
from tests.zoo import write_pets


@contextmanager
def full_disk(size):
    """No file may grow past `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_a_full_disk_during_an_import(agent):
    agent.add("ana", "My cat is called Miso.")
    chats = [Chat(str(n), [Message(role="user", text=" ".join(TEXTS[:9]))]) for n in range(2000)]
    with full_disk(600_000), pytest.raises(DialogxError, match="a disk with room"):
        agent.import_chats(chats)
    assert (agent.length("ana"), agent.length("0")) == (1, 0)
    assert agent.import_chats(chats[:2]) == {"0": 1, "1": 1}


def test_a_locked_database(tiny, monkeypatch):
    monkeypatch.setattr("dialogx.db.database._LOCK_WAIT_SECONDS", 0.05)
    with Agent("chats.db", tiny / "llama") as agent, closing(sqlite3.connect("chats.db")) as other:
        agent.add("ana", "Hello")
        other.execute("BEGIN IMMEDIATE")
        for attempt in lambda: agent.reply("ana", "Hi"), lambda: agent.forget("ana"):
            with pytest.raises(DialogxError, match="holds it locked"):
                attempt()
        assert agent.recall("ana", "hello")[0].text == "Hello"
        other.rollback()
        assert agent.add("ana", "Again") == 2


@pytest.mark.parametrize(
    ("step", "kept"), [("db.imports.append_turns", 0), ("agent.encoder.Encoder.turns", 4)]
)
def test_ctrl_c_during_an_import(step, kept, cli, command, agent, monkeypatch):
    chats = write_pets(Path("pets.jsonl"))
    with monkeypatch.context() as patch:
        patch.setattr(f"dialogx.{step}", interrupt)
        command("import", chats, status=130)
    assert [agent.length(name) for name in "03"] == [kept, kept]
    command("import", chats)
    assert len(agent.recall("3", "owl", k=9)) == 4


def test_a_full_disk_and_ctrl_c_during_training_and_export(command, monkeypatch):
    chats = write_chats(Path("chats.jsonl"))
    given = ["train", "zoo", "--arch", "hred", "--size", "small", "--updates", 4]
    given += ["--train", chats, "--valid", chats, "--out", "run"]
    export = "export", "bundle", "--checkpoint", "run"
    command(*given, "--max-minutes", 0)
    command(*export)
    saved = {
        path: path.read_bytes() for path in [*Path("run").glob("zoo.*"), *Path("bundle").iterdir()]
    }
    for arguments in given, export:
        with full_disk(100_000), pytest.raises(DialogxError, match="Make room"):
            command(*arguments)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", interrupt)
        command(*given, status=130)
    assert all(path.read_bytes() == before for path, before in saved.items())
    assert "Resuming after batch 1 " in command(*given)


def test_a_huge_file_is_refused_under_a_memory_cap(cli):
    with Path("huge.csv").open("wb") as file:  # it takes no room on disk
        file.write(b"role,text\n")
        file.truncate(8 << 30)
    capped = "import resource as r; r.setrlimit(r.RLIMIT_DATA, (1500 << 20,) * 2); import runpy; "
    command = [sys.executable, "-c", capped + "runpy.run_module('dialogx')", "import", "huge.csv"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "huge.csv has over 500,000,000 characters" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "content", ["[\n" + " \n" * 600, "role,text\n" + "a,b\n" * 300, "x" * 1001]
)
def test_the_limit_counts_unpacked_text(content, monkeypatch):
    monkeypatch.setattr("dialogx.corpora.files.MAX_CHARS", 1000)
    Path("chats.json.gz").write_bytes(gzip.compress(content.encode()))
    for read in lambda: list(read_chats("chats.json.gz")), lambda: read_schema(["chats.json.gz"]):
        with pytest.raises(DialogxError, match="over 1,000 characters"):
            read()
    assert len(list(read_chats(write_pets(Path("long.jsonl"), [["Hi"]] * 99)))) == 99


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
def test_deep_nesting_is_refused(depth):
    message = {"role": "user", "content": "Hi", "state": {"a": "DEEP"}}
    line = json.dumps({"id": "ana", "messages": [message]})
    Path("deep.jsonl").write_text(line.replace('"DEEP"', "[" * (depth - 1) + "]" * (depth - 1)))
    with pytest.raises(DialogxError, match=r"line 1: .*nested more than 32 deep"):
        list(read_chats("deep.jsonl"))


def test_too_large_an_import_is_refused_before_it_is_all_read(agent, monkeypatch):
    monkeypatch.setattr("dialogx.core.turns.MAX_IMPORT_TURNS", 10)
    endless = iter(lambda: Chat("ana", [Message(role="user", text="Hi")]), None)
    with pytest.raises(DialogxError, match="in several parts"):
        agent.import_chats(endless)
    assert agent.length("ana") == 0
