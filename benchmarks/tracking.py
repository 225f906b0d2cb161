"""The tracker's graph beside the same model in PyTorch fp32, and its cost in a long chat."""

import argparse
import statistics
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path

from dialogx import Agent
from dialogx.core.turns import numbered
from dialogx.corpora.labels import read_labelled
from dialogx.evaluation.state import counted
from dialogx.export.tracker import in_pytorch
from dialogx.models.tracker_files import load_tracker

BLOCK = 20  # chats on one side, then on the other: right after a switch, both run slower


def beside_pytorch(agent: Agent, checkpoint: Path, chats: list) -> None:
    """Each carries its own state, with last-4 as context, so that only tracking is timed."""
    tracker = agent.tracker
    runs = {"dialogx": tracker.run, "PyTorch fp32": in_pytorch(load_tracker(checkpoint)[0])}
    times, counts = {name: [] for name in runs}, {name: Counter() for name in runs}
    for first, name in product(range(0, len(chats), BLOCK), runs):
        tracker.run = runs[name]
        for turns in map(numbered, chats[first : first + BLOCK]):
            state = {}
            for at, turn in enumerate(turns):
                if turn.role == "user":
                    start = time.perf_counter()
                    state = tracker.track(turns[:at], range(max(at - 3, 0), at), turn, state)
                    times[name].append(1000 * (time.perf_counter() - start))
                    counts[name].update(counted(state, turn.state, {}, 1))
    tracker.run = runs["dialogx"]
    for name, count in counts.items():
        joint = 100 * count["exact"] / count["turns"]
        print(f"{name}: {statistics.median(times[name]):.1f} ms a turn, joint accuracy {joint:.2f}")


def in_a_long_chat(agent: Agent, chats: list) -> None:
    """The same messages at both depths, in turn. The long chat is the others end to end."""
    said = [turn for chat in chats[20:] for turn in chat][:1000]
    for turn in said:
        agent.add("long", turn.text, turn.role)
    laps = {"near turn 10": [], "past turn 1,000": []}
    for number, chat in enumerate(chats[:20]):
        for at, turn in enumerate(chat):
            for depth, name in zip(laps, (f"short {number}", "long"), strict=True):
                if turn.role == "user" and 6 <= at <= 14:
                    laps[depth].append(agent.reply(name, turn.text, max_tokens=1).timings_ms)
                else:
                    agent.add(name, turn.text, turn.role)
    for depth, found in laps.items():
        state, select = (statistics.median(t[lap] for t in found) for lap in ("state", "select"))
        print(f"{depth}: tracking with its SQL {state:.1f} ms; selection, which a reply needs "
              f"anyway, {select:.1f} ms")  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="at least 100 labelled chats")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--model", help="the bundle exported from it")
    parser.add_argument("--chats", type=int, default=1000, help="to run beside PyTorch")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Agent(f"{folder}/db", args.model) as agent:
        chats = read_labelled([args.data], agent.tracker.slots)
        beside_pytorch(agent, args.checkpoint, chats[: args.chats])
        in_a_long_chat(agent, chats)


if __name__ == "__main__":
    main()
