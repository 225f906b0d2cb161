import json
import shutil

import pytest

from dialogx import Agent, DialogxError
from dialogx.core import manifest
from dialogx.core.settings import UNTOLD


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


def test_an_earlier_bundle_of_the_default_decoder_checks_its_replies_too(bundle):
    def as_format_3(raw):
        raw["format"], raw["layout"]["adapted"] = 3, True
        raw["fingerprint"] = manifest._fingerprint(raw)
        raw["defaults"].pop("untold", None)

    edit_manifest(bundle, as_format_3)
    assert manifest.read_manifest(bundle).defaults.untold == UNTOLD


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
