import json
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from dialogx import DialogxError
from dialogx.core.manifest import RelevanceSpec
from dialogx.models import relevance as weights
from dialogx.training import relevance
from dialogx.training.loop import Schedule, train
from dialogx.training.relevance import RelevanceLosses, RelevanceTask
from tests.tiny import DIALOGUES, write_chats


@pytest.fixture
def task(tiny, monkeypatch):
    monkeypatch.setattr(relevance, "_BATCH_TURNS", 64)
    return lambda out, data=DIALOGUES, pointer=0.0: partial(
        RelevanceTask, str(tiny / "sources/bert"), {"train": [data], "valid": [data]}, out, pointer
    )


def test_the_losses_fall_and_a_stopped_run_resumes_exactly(task, tmp_path):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    best = train(task(whole), Schedule(8, 3e-3), whole, print)
    first = train(task(parts), Schedule(8, 3e-3, deadline=0), parts, print)
    assert all(best["valid"][name] < first["valid"][name] for name in ("bow", "l1"))
    assert train(task(parts), Schedule(8, 3e-3), parts, print) == best
    assert len({(out / "relevance.safetensors").read_bytes() for out in (whole, parts)}) == 1

    (tmp_path / "other.txt").write_text("a __eou__ b __eou__")
    with pytest.raises(DialogxError, match="other data"):
        train(task(parts, tmp_path / "other.txt"), Schedule(8, 3e-3), parts, print)


def test_the_pointer_loss_falls(task, tmp_path):
    run = partial(train, task(tmp_path, pointer=1.0), out=tmp_path, say=print)
    first = run(Schedule(4, 3e-3, deadline=0))
    assert run(Schedule(4, 3e-3))["valid"]["pointer"] < 0.95 * first["valid"]["pointer"]


def test_padding_and_later_turns_change_nothing():
    torch.manual_seed(0)
    model = RelevanceLosses(RelevanceSpec(2, 8, 4), torch.ones(20)).eval()
    vectors, tokens = torch.randn(1, 9, 8), torch.randint(20, (1, 9, 3))
    drawn = torch.ones(1, 9, 9).tril(-relevance.RECENT)
    short, weight = model(vectors[:, :7], tokens[:, :7], drawn[:, :7, :7])
    tokens[:, 7:] = -1
    padded, padded_weight = model(vectors, tokens, drawn)
    assert weight == padded_weight == 6
    torch.testing.assert_close(short, padded)


def test_only_the_assistants_turns_give_loss_if_asked(task, tmp_path):
    chats = [["user", "assistant", "user", "user", "assistant", "user"], ["assistant", "user"]]
    lines = [
        json.dumps({"id": str(n), "messages": [{"role": r, "content": "Hi there"} for r in roles]})
        for n, roles in enumerate(chats)
    ]
    (tmp_path / "chats.jsonl").write_text("\n".join(lines))
    counted = {}
    for every_turn in True, False:
        made = task(tmp_path, tmp_path / "chats.jsonl")(every_turn=every_turn)
        (batch,) = made.batches["train"]
        counted[made.identity] = int(made.model(*made.collate(batch))[1])
    assert list(counted.values()) == [6, 2]


@pytest.mark.parametrize(
    ("encoder", "flags", "from_shipped"),
    [
        ("bert", [], True),
        ("bert", ["--from-scratch"], False),
        ("bert", ["--recipe", "paper"], False),
        ("other-bert", [], False),
    ],
)
def test_where_training_starts(command, tiny, tmp_path, monkeypatch, encoder, flags, from_shipped):
    monkeypatch.setattr(weights, "SHIPPED", tiny / "sources/bert-gru")
    chats = write_chats(tmp_path / "my chats.jsonl").name
    data = ["--train", chats, "--valid", chats, "--out", "run", "--seed", 1, "--max-minutes", 0]
    out = command("train", "relevance", "--encoder", tiny / "sources" / encoder, *data, *flags)
    shipped, ours = (load_file(f / weights.WEIGHTS) for f in (weights.SHIPPED, tmp_path / "run"))
    close = [torch.allclose(ours[name], shipped[name], atol=2e-3) for name in shipped]
    assert all(close) == from_shipped
    assert out.splitlines()[-1].startswith(f"Next: dialogx train decoder --train '{chats}' --valid")
