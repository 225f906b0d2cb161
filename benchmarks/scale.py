"""Bytes stored a turn, and memory while chatting, in a long chat."""

import argparse
import json
import random
import resource
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from dialogx import Agent
from dialogx.core.turns import Chat
from dialogx.corpora import read_chats

FILLER = Path(__file__).parent / "cases" / "filler.jsonl"
TURNS = 10_000
REPLIES = 150


def fill(chats: Path, model: str | None, db: Path) -> None:
    turns = [replace(each, name=None) for chat in read_chats(chats) for each in chat.messages]
    with Agent(db, model) as agent:
        agent.import_chats([Chat(str(TURNS), list(islice(cycle(turns), TURNS)))])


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
            pool.submit(fill, args.chats, args.model, db).result()
        before = db.stat().st_size
        long_message = " ".join(messages * 4)
        chat(args.model, db, str(TURNS), messages[:REPLIES])
        stored = (db.stat().st_size - before) / (2 * REPLIES)
        print(f"Stored a turn, its log included: {stored / 1000:.1f} KB over {2 * REPLIES} turns")
        for label, extra in (
            ("", []),
            (f", {len(long_message.split()):,}-word message", [long_message]),
        ):
            chat(args.model, db, str(TURNS), extra)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
            print(f"Peak resident memory past turn {TURNS:,}{label}: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
