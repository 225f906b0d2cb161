"""What has no peer: recall as a chat grows, and the time to start."""

import subprocess
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from benchmarks.speed import models
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.report import Table
from dialogx import Agent
from dialogx.core.manifest import DEFAULT_DECODER

_SIZES, _STARTS = (100, 10_000, 100_000), 7
_BARE_START = """
import sys, time, pathlib
from dialogx.agent.decoder import Decoder
from dialogx.agent.runtime import open_session
from dialogx.core.manifest import read_manifest
folder = pathlib.Path(sys.argv[1])
spec, start = read_manifest(folder).decoder, time.perf_counter()
others = [open_session(folder / f"{part}.onnx", "cpu") for part in ("encoder", "relevance")]
Decoder(folder, spec, "cpu").start(list(range(40)), 1).first(1)
print(time.perf_counter() - start, flush=True)
"""
_PYTHON_START = """
import sys, dialogx
print(next(dialogx.Agent(sys.argv[2], sys.argv[1]).stream("me", input())), flush=True)
"""


def recall(args: Namespace, inputs: Inputs) -> list[Table]:
    """The first run imports the chats, which takes some minutes."""
    bundle = models.kept(args.work, models.bundle, DEFAULT_DECODER, "cpu", "int8")
    questions = [each.text for _, asked in inputs.long for each in asked[::10]]
    times, loads = {size: [] for size in _SIZES}, {}
    with ExitStack() as stack:
        agents = {n: stack.enter_context(Agent(args.work / f"{n}.db", bundle)) for n in _SIZES}
        for size, agent in agents.items():
            if not agent.length(str(size)):
                agent.import_chats([inputs.endless(size)], show_progress=True)
            loads[size] = _timed_recall(agent, size, "Load this chat.")
        for text in questions + inputs.turns(len(questions)):
            for size, agent in agents.items():
                times[size].append(_timed_recall(agent, size, text))
    rows = {
        f"{size:,} turns": {
            "median, ms": median(each),
            "times the first": median(each) / median(times[_SIZES[0]]),
            "mean, ms": fmean(each),
            "first call in a process, ms": loads[size],
        }
        for size, each in times.items()
    }
    return [Table(f"A whole recall(): {len(times[_SIZES[0]])} queries", rows)]


def start(args: Namespace, _: Inputs) -> list[Table]:
    bundle = models.kept(args.work, models.bundle, DEFAULT_DECODER, "cpu", "int8")
    times = {"open the sessions, run a prompt": [], "Python": [], "dialogx chat": []}
    bare, python, chat = times.values()
    with TemporaryDirectory() as scratch:
        db = Path(scratch) / "start.db"
        options = "--model", bundle, "--db", db, "--max-tokens", "1"
        for _ in range(1 + _STARTS):
            bare.append(float(_first_line("-c", _BARE_START, bundle)[0]))
            python.append(_first_line("-c", _PYTHON_START, bundle, db)[1])
            chat.append(_first_line("-m", "dialogx", "chat", *options)[1])
            with Agent(db, bundle) as agent:
                agent.forget("me")
    rows = {
        name: {
            "ms": 1000 * median(each[1:]),
            "times the first": median(each[1:]) / median(bare[1:]),
        }
        for name, each in times.items()
    }
    return [Table(f"From the start of a process to its first token: medians of {_STARTS}", rows)]


def _timed_recall(agent: Agent, size: int, text: str) -> float:
    begun = time.perf_counter()
    agent.recall(str(size), text)
    return 1000 * (time.perf_counter() - begun)


def _first_line(*arguments: object) -> tuple[bytes, float]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    begun = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], **pipes) as process:
        process.stdin.write(b"Hi!\n")
        process.stdin.close()
        line, spent = process.stdout.readline(), time.perf_counter() - begun
    assert line, arguments
    return line, spent
