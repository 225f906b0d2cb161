"""The cost of a turn as a chat grows, bytes stored a turn, and memory while chatting."""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from dialogx import Agent
from dialogx.core.turns import Chat
from dialogx.corpora import read_chats

FILLER = Path(__file__).parent / "cases" / "filler.jsonl"
SIZES = (100, 10_000)
PROBES = 40
REPLIES = 150


def turn_cost(chats: Path, model: str | None, db: Path, messages: list[str]) -> None:
    """`stream` returns once the message is stored, all turns scored and the prompt built."""
    turns = [replace(each, name=None) for chat in read_chats(chats) for each in chat.messages]
    times: dict[int, list[float]] = {size: [] for size in SIZES}
    with Agent(db, model) as agent:
        agent.import_chats(
            [Chat(str(n), list(islice(cycle(turns), n - PROBES // 2))) for n in SIZES]
        )
        for text in messages[: PROBES + 1]:
            for size in SIZES:
                start = time.perf_counter()
                agent.stream(str(size), text).close()
                times[size].append(1000 * (time.perf_counter() - start))
    small, large = (statistics.median(times[size][1:]) for size in SIZES)
    print(f"Store and score a turn: {small:.1f} ms at turn {SIZES[0]:,}, {large:.1f} ms at turn "
          f"{SIZES[1]:,} ({large / small:.2f}x)")  # fmt: skip


def chat(model: str | None, db: Path, conversation: str, messages: list[str]) -> None:
    command = [sys.executable, "-m", "dialogx", "chat", "--db", str(db), "-c", conversation]
    command += ["--model", model] if model else []
    subprocess.run(command, input="\n".join(messages).encode(), capture_output=True, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", type=Path, help="real turns to fill the long chat with")
    parser.add_argument("--model")
    args = parser.parse_args()
    messages = [json.loads(line)["user"] for line in FILLER.read_text("utf-8").splitlines()]
    random.Random(0).shuffle(messages)
    with TemporaryDirectory() as scratch:
        db = Path(scratch) / "scale.db"
        # In a child, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(turn_cost, args.chats, args.model, db, messages).result()
        before = db.stat().st_size
        long_message = " ".join(messages * 4)
        chat(args.model, db, str(SIZES[1]), messages[:REPLIES])
        stored = (db.stat().st_size - before) / (2 * REPLIES)
        print(f"Stored a turn, its log included: {stored / 1000:.1f} KB over {2 * REPLIES} turns")
        for label, extra in (
            ("", []),
            (f", {len(long_message.split()):,}-word message", [long_message]),
        ):
            chat(args.model, db, str(SIZES[1]), extra)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
            print(f"Peak resident memory past turn {SIZES[1]:,}{label}: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
