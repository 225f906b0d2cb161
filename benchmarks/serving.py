"""`dialogx serve` over HTTP: replies a second for 1 and 8 clients, and memory over many chats."""

import argparse
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.facts import read
from dialogx.core.manifest import bundle_folder
from tests.servers import Dialogx

MESSAGES = [each["user"] for each in read("filler.jsonl")]
CHATS, TURNS, ROUNDS = 32, 4, 1


def throughput(server: Dialogx, label: str, settings: dict[str, Any]) -> None:
    """Both sides hold the same chats, so they write the same replies."""

    def chat(name: str, number: int) -> list[str]:
        texts = MESSAGES[number * TURNS :][:TURNS]
        return [
            server.post("messages", conversation=name, text=t, settings=settings)["text"]
            for t in texts
        ]

    seconds: dict[int, float] = Counter()
    words: dict[int, int] = Counter()
    for turn in range(ROUNDS):
        for clients in (1, 8):
            names = [f"{label} {turn} {clients} {n}" for n in range(CHATS)]
            start = time.perf_counter()
            chats = list(ThreadPoolExecutor(clients).map(chat, names, range(CHATS)))
            seconds[clients] += time.perf_counter() - start
            words[clients] += sum(len(text.split()) for each in chats for text in each)
    replies = CHATS * TURNS * ROUNDS
    for clients, spent in seconds.items():
        rate, ratio = replies / spent, seconds[1] / spent
        print(f"{label}, {clients} at once: {rate:.2f} replies a second ({ratio:.2f}x), "
              f"{words[clients] / replies:.1f} words each", flush=True)  # fmt: skip


def memory(server: Dialogx, conversations: int) -> None:
    def chat(number: int) -> None:
        name, text = f"many {number}", MESSAGES[number % len(MESSAGES)]
        server.post("turns", conversation=name, text=text)
        if number % 20:  # a recall loads the same index as a reply, in far less time
            server.post("recall", conversation=name, query="And then?")
        else:
            server.post("messages", conversation=name, text="And then?", settings={"max_tokens": 4})

    step = conversations // 5
    for done in range(0, conversations, step):
        list(ThreadPoolExecutor(4).map(chat, range(done, done + step)))
        metrics = server.request("GET", "/metrics").text
        resident = float(metrics.split("\nprocess_resident_memory_bytes ")[1].split()[0])
        print(f"After {done + step:,} conversations: {resident / 1e6:.0f} MB resident", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--conversations", type=int, default=10_000)
    args = parser.parse_args()
    bundle = bundle_folder(args.model)
    with TemporaryDirectory() as scratch:
        with Dialogx(Path(scratch) / "speed.db", bundle) as server:
            throughput(server.ready(), "Default settings", {})
            throughput(server, "32 tokens", {"min_tokens": 32, "max_tokens": 32})
        if args.conversations:
            with Dialogx(Path(scratch) / "memory.db", bundle) as server:
                memory(server.ready(), args.conversations)


if __name__ == "__main__":
    main()
