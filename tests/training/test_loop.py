import os
import re
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from dialogx.training.decoder import DecoderTask, Options
from dialogx.training.loop import Schedule, train
from tests.tiny import write_chats

# The real command, saving after every batch, and killed in the middle of its fourth save.
KILLED = """
import os, signal, torch
from dialogx.cli import main
from dialogx.training.checkpoint import Checkpoint

def save(state, file, save=torch.save):
    save(state, file)
    if state.get("done") == 4:
        file.truncate(1000)
        os.kill(os.getpid(), signal.SIGKILL)

Checkpoint.is_stale, torch.save = lambda _: True, save
main()
"""


def test_a_killed_run_resumes_exactly(command, tiny, tmp_path):
    chats = write_chats(tmp_path / "chats.jsonl", slice(6))
    given = ["train", "decoder", "--train", chats, "--valid", chats, "--every-turn"]
    given += ["--decoder", tiny / "sources/gpt2", "--learning-rate", "1e-3", "--out"]
    whole, parts = (
        shutil.copytree(tiny / "sources/bert-gru", tmp_path / name) for name in ("whole", "parts")
    )
    done = subprocess.run([sys.executable, "-c", KILLED, *given, parts], timeout=300)
    assert done.returncode == -signal.SIGKILL
    assert "Resuming after batch 3 " in command(*given, parts)
    command(*given, whole)
    assert len({(out / "decoder.safetensors").read_bytes() for out in (whole, parts)}) == 1
    assert not list(parts.glob("*.partial"))
    assert list(parts.glob("logs/decoder/events.out.tfevents.*"))


def test_two_processes_train_both_models_under_torchrun(tiny, tmp_path):
    chats, decoder = write_chats(tmp_path / "chats.jsonl"), tiny / "sources/gpt2"
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    given = ["--train", chats, "--valid", chats, "--out", "run", "--recipe", "paper"]
    given += ["--encoder", tiny / "sources/bert", "--decoder", decoder]
    done = subprocess.run(
        [*launch, "-m", "dialogx", "train", "all", *given],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (done.stdout.count("Kept model"), done.stdout.count("Next: ")) == (2, 1)
    assert {int(n) % 2 for n in re.findall(r"batch (\d+):", done.stdout)} == {0}

    # Each process validated a share. Together they must give the loss over the whole.
    sources = {"train": [chats], "valid": [chats]}
    task = DecoderTask(Options(str(decoder), True, True), sources, tmp_path / "run")
    task.model.eval().load_state_dict(torch.load(tmp_path / "run/decoder.run.pt")["model"])
    with torch.no_grad():
        results = [task.model(*task.collate(batch)) for batch in task.batches["valid"]]
    whole = sum(losses["lm"] * n for losses, n in results) / sum(n for _, n in results)
    assert len(results) > 1
    reported = re.findall(r"validation lm ([\d.]+)", done.stdout)[-1]
    assert float(reported) == pytest.approx(float(whole), abs=3e-3)


def test_a_plateau_halves_the_rate_even_across_a_restart(tmp_path):
    class Stuck(torch.nn.Linear):
        """Its gradient is always 1, so Adam moves by the rate. It never validates better."""

        def forward(self):
            return {"loss": self.bias.sum() * self.training}, 1

    def task():
        model = Stuck(1, 1)
        model.bias.data.zero_()
        how = {"loss_weights": {"loss": 1}, "paces": {}, "batches": {"train": [[]], "valid": [[]]}}
        return SimpleNamespace(
            name="stuck", identity="", model=model, collate=list, save=lambda _: None, **how
        )

    for epochs in 4, 7:
        train(task, Schedule(epochs, 1.0, decay=0, patience=1), tmp_path, print)
    bias = torch.load(tmp_path / "stuck.run.pt")["model"]["bias"]
    assert -float(bias) == pytest.approx(1 + 1 + 1 + 0.5 + 0.5 + 0.25 + 0.25, abs=1e-4)
