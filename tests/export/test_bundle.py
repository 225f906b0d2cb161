import shutil

import pytest

from dialogx import Agent, DialogxError
from dialogx.core.manifest import read_manifest
from dialogx.export import bundle, products
from dialogx.export.bundle import export_bundle
from dialogx.models.pretrained import load_decoder


@pytest.fixture
def export(tiny, tmp_path):
    def export(**changes):
        sources = tiny / "sources"
        given = {"encoder": sources / "bert", "decoder": sources / "gpt2"} | changes
        given |= {name: str(given[name]) for name in ("encoder", "decoder")}
        export_bundle(**{"out": tmp_path / "out", "checkpoint": sources / "bert-gru"} | given)

    return export


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_export_replaces_a_bundle_with_a_smaller_checked_one(export, tiny, tmp_path, capsys):
    out = shutil.copytree(tiny / "gpt2", tmp_path / "out")
    export(device="cpu")
    assert capsys.readouterr().out.count("\nok ") == 4
    assert read_manifest(out).precision == "int8"
    assert list(tmp_path.iterdir()) == [out]
    sizes = [(folder / "decoder.onnx.data").stat().st_size for folder in (out, tiny / "gpt2")]
    assert sizes[0] < 0.7 * sizes[1]
    assert len({path.stat().st_mode for path in out.iterdir()}) == 1
    with Agent(":memory:", out) as agent:
        assert (agent.settings.beams, agent.settings.min_tokens, agent.settings.max_tokens) == (
            5,
            11,
            40,
        )


def test_4_bits_are_smaller_still_and_reply(export, tiny, tmp_path):
    export(precision="int4", decoder=tiny / "sources/llama")
    sizes = [
        (each / "decoder.onnx.data").stat().st_size for each in (tmp_path / "out", tiny / "int8")
    ]
    assert sizes[0] < sizes[1]
    with Agent(":memory:", tmp_path / "out", max_tokens=4) as agent:
        assert agent.reply("ana", "Hello").text


def test_a_decoder_that_would_overflow_fp16_is_refused(export, tiny, tmp_path, capsys):
    model, tokenizer = load_decoder(str(tiny / "sources/gpt2"))
    model.transformer.h[0].mlp.c_proj.bias.data[0] = 60_000
    for part in model, tokenizer:
        part.save_pretrained(tmp_path / "large")
    with pytest.raises(DialogxError, match="Try --precision fp32"):
        export(device="cuda", decoder=tmp_path / "large")
    assert "FAILED decoder   largest value" in capsys.readouterr().out


def test_the_same_models_give_the_same_fingerprint(export, tiny, tmp_path):
    export(precision="fp32")
    assert read_manifest(tmp_path / "out").fingerprint == read_manifest(tiny / "gpt2").fingerprint


def test_a_failed_check_keeps_the_old_bundle(export, tiny, tmp_path, monkeypatch, capsys):
    shutil.copytree(tiny / "llama", tmp_path / "out")
    before, rounded = contents(tmp_path), products.round_to_int8
    monkeypatch.setattr(
        products, "round_to_int8", lambda *a: (rounded(*a)[0] & -64, rounded(*a)[1])
    )
    with pytest.raises(DialogxError, match="nothing was written"):
        export(precision="int8")
    assert "FAILED decoder" in capsys.readouterr().out
    assert contents(tmp_path) == before


def test_ctrl_c_leaves_nothing(export, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(bundle, "export_decoder", interrupt)
    with pytest.raises(KeyboardInterrupt):
        export()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json"])
def test_a_folder_of_other_files_is_never_replaced(export, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(DialogxError, match="would be lost"):
        export()
    assert (tmp_path / "out" / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda s: {"checkpoint": None}, "no trained relevance weights.*dialogx train relevance"),
        (lambda s: {"checkpoint": s / "other-bert-gru"}, "dialogx train relevance"),
        (lambda s: {"checkpoint": s}, "holds no relevance weights"),
        (lambda s: {"decoder": s / "bert"}, "of the 'bert' family"),
        (lambda s: {"encoder": s / "gpt2"}, "of the 'gpt2' family"),
        (lambda s: {"decoder": s}, "config.json"),
        (lambda s: {"decoder": s / "no/such/model"}, "cannot be downloaded or read"),
        (lambda s: {"precision": "int3"}, "Use int8, int4, fp32, fp16"),
        (lambda s: {"device": "cuda", "precision": "int8"}, "for cuda. Use fp16, fp32"),
        (lambda s: {"device": "tpu"}, "Unknown device"),
    ],
)
def test_bad_input_writes_nothing(export, tiny, tmp_path, changes, message):
    with pytest.raises(DialogxError, match=message):
        export(**changes(tiny / "sources"))
    assert list(tmp_path.iterdir()) == []


def test_a_base_model_without_a_chat_template_is_refused(export, tiny, tmp_path):
    base = shutil.copytree(tiny / "sources/llama", tmp_path / "base")
    (base / "chat_template.jinja").unlink()
    with pytest.raises(DialogxError, match="instruction-tuned"):
        export(decoder=base)


def test_a_model_that_cannot_be_downloaded(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    error = cli("export", tmp_path / "out", "--encoder", "nobody/no-such-model", status=1)
    assert error.startswith("Error: The encoder 'nobody/no-such-model' cannot be downloaded")
    assert len(error.splitlines()) == 1
