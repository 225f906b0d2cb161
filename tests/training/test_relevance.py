import pytest
import torch

from dialogx import DialogxError
from dialogx.core.manifest import RelevanceSpec
from dialogx.training import relevance
from dialogx.training.loop import Schedule, train
from dialogx.training.relevance import RelevanceLosses, RelevanceTask
from tests.tiny import DIALOGUES


@pytest.fixture
def task(tiny, monkeypatch):
    monkeypatch.setattr(relevance, "_BATCH_TURNS", 64)
    return lambda out, data=DIALOGUES: RelevanceTask(
        str(tiny / "sources/bert"), {"train": [data], "valid": [data]}, out
    )


def test_both_losses_fall_and_a_stopped_run_resumes_exactly(task, tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    best = train(task(whole), Schedule(8, 3e-3), whole, print)
    first = train(task(parts), Schedule(8, 3e-3, deadline=0), parts, print)
    assert best["bow"] < first["bow"] - 0.5
    assert best["l1"] < first["l1"] / 2
    assert train(task(parts), Schedule(8, 3e-3), parts, print) == best
    assert len({(out / "relevance.safetensors").read_bytes() for out in (whole, parts)}) == 1

    (tmp_path / "other.txt").write_text("a __eou__ b __eou__")
    with pytest.raises(DialogxError, match="other data"):
        train(task(parts, tmp_path / "other.txt"), Schedule(8, 3e-3), parts, print)


def test_padding_and_later_turns_change_nothing():
    model = RelevanceLosses(RelevanceSpec(2, 8, 4), vocabulary=20).eval()
    vectors, tokens = torch.randn(1, 6, 8), torch.randint(20, (1, 6, 3))
    short, weight = model(vectors[:, :4], tokens[:, :4])
    tokens[:, 4:] = -1
    padded, padded_weight = model(vectors, tokens)
    assert weight == padded_weight == 3
    torch.testing.assert_close(short, padded)


def test_the_command_trains_and_names_the_next_step(cli, tiny, tmp_path):
    data = ["--train", DIALOGUES, "--valid", DIALOGUES, "--out", "run", "--max-minutes", 0]
    out = cli("train", "relevance", "--encoder", tiny / "sources/bert", *data)
    assert "--checkpoint run" in out
    assert (tmp_path / "run/relevance.safetensors").exists()
