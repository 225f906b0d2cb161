import json
import shutil
import tarfile
from pathlib import Path

import pytest

from dialogx import Agent, DialogxError


@pytest.fixture
def bundle(tiny, tmp_path):
    return shutil.copytree(tiny / "llama", tmp_path / "moved here")


def edit_manifest(bundle, change):
    raw = json.loads((bundle / "manifest.json").read_text())
    change(raw)
    (bundle / "manifest.json").write_text(json.dumps(raw))


def flip_a_bit(bundle):
    data = bytearray((bundle / "decoder.onnx.data").read_bytes())
    data[len(data) // 2] ^= 1
    (bundle / "decoder.onnx.data").write_bytes(data)


def test_a_moved_bundle_with_edited_defaults_works(bundle):
    edit_manifest(bundle, lambda raw: raw["defaults"].update(max_tokens=3))
    with Agent(model=bundle) as agent:
        assert agent.settings.max_tokens == 3
        assert agent.reply("ana", "Hello").text


def test_a_bundle_of_format_1_still_recalls_and_replies(tmp_path):
    """The fixture is what 0.1.0 exported from a random BERT and GPT-2 of size 16."""
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    assert json.loads((tmp_path / "manifest.json").read_text())["format"] == 1
    with Agent("old.db", tmp_path, max_tokens=5) as agent:
        assert set(agent.settings.weights.values()) == {1}
        assert agent.reply("bo", "Hello").text  # with no earlier turn to attend over
        for text in "Nice weather.", "My cat is called Miso.", "It rains.", "One.", "Two.":
            agent.add("ana", text)
        assert agent.recall("ana", "What is my cat called?")[0].position == 2
        assert len(agent.recall("ana", "cat", k=9, weights={"prediction": 1})) == 5
        reply = agent.reply("ana", "What is my cat called?")
        assert reply.text
        assert 2 in [turn.position for turn in reply.context]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no model bundle.*dialogx export"),
        (flip_a_bit, "decoder.onnx.data does not match.*dialogx export"),
        (lambda b: (b / "encoder.onnx").unlink(), "damaged.*encoder.onnx"),
        (lambda b: (b / "manifest.json").write_text("{"), "damaged"),
        (lambda b: (b / "manifest.json").write_text("[]"), "damaged"),
        (lambda b: edit_manifest(b, lambda raw: raw["decoder"].update(heads=3)), "damaged"),
        (lambda b: edit_manifest(b, lambda raw: raw.update(format=99)), "Upgrade dialogx"),
    ],
)
def test_a_bad_bundle_is_refused_before_a_database_is_made(bundle, tmp_path, damage, message):
    damage(bundle)
    with pytest.raises(DialogxError, match=message):
        Agent(tmp_path / "new.db", bundle)
    assert not (tmp_path / "new.db").exists()
