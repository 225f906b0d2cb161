import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from dialogx import Agent
from dialogx.agent.zoo import Zoo
from dialogx.core import manifest, zoo_manifest
from dialogx.db.audit import Audit
from dialogx.db.database import Database
from dialogx.db.schema import REVISION, VERSION_TABLE
from tests.stored import CHAT, QUESTION

SCHEMAS = {1: "0001", 2: "0002", 3: "0002", 4: "0002"}  # by bundle format


def unpack(name):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            Path(Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return Path.cwd()


def test_the_current_versions_have_fixtures():
    """After raising one, run make.py."""
    assert SCHEMAS[manifest.FORMAT] == REVISION
    assert Path(__file__).with_name(f"zoo{zoo_manifest.FORMAT}.tar.xz").exists()


@pytest.mark.parametrize("number", SCHEMAS)
def test_an_earlier_bundle_and_database_open_whole(number, tiny):
    folder = unpack(f"format{number}")
    assert json.loads(Path("manifest.json").read_text())["format"] == number
    with closing(sqlite3.connect("dialogx.db")) as raw:
        assert raw.execute(f"SELECT * FROM {VERSION_TABLE}").fetchone() == (SCHEMAS[number],)
    with closing(Database("dialogx.db", read_only=True)) as old:
        turns, log = list(Audit(old).transcript("ana")), Audit(old).why(1)
    said = [message["content"] for message in CHAT["messages"]]
    assert [turn["text"] for turn in turns] == [*said, QUESTION, log["text"]]
    assert (turns[0]["name"], turns[0]["time"].hour, len(log["candidates"])) == ("Ana", 14, 5)
    for model in folder, tiny / "llama":  # its own vectors, and then new ones
        with Agent("dialogx.db", model, max_tokens=5) as agent:
            assert list(Audit(agent.database).transcript("ana"))[:7] == turns
            assert Audit(agent.database).why(1) == log
            assert agent.state("ana") == {"pet": "cat"}
            assert 2 in [hit.position for hit in agent.recall("ana", "my cat Miso", k=3)]
            assert agent.reply("ana", "Hello again").text


def test_a_gpt2_of_format_1_still_recalls_and_replies():
    with Agent("old.db", unpack("format1-gpt2"), max_tokens=5) as agent:
        assert set(agent.settings.weights.values()) == {1}
        assert agent.reply("bo", "Hello").text  # with no earlier turn to attend over
        for text in "Nice weather.", "My cat is called Miso.", "It rains.", "One.", "Two.":
            agent.add("ana", text)
        assert agent.recall("ana", QUESTION)[0].position == 2
        assert len(agent.recall("ana", "cat", k=9, weights={"prediction": 1})) == 5
        reply = agent.reply("ana", QUESTION)
        assert reply.text
        assert 2 in [turn.position for turn in reply.context]


def test_an_earlier_zoo_bundle_gives_the_same_probabilities():
    zoo = Zoo(unpack("zoo1"))
    found = zoo.follow(["I have a cat.", "Nice!"], zoo.vocabulary.encode("a cat"))["log_p"]
    assert found == pytest.approx([-3.1244, -3.1246, -2.8198], abs=1e-3)
