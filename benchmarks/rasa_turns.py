"""What dialogx adds to a rule-based Rasa turn, beside stock Rasa: real servers, interleaved."""

import argparse
import asyncio
import statistics
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rasa.core.tracker_store import SQLTrackerStore
from rasa.shared.core.trackers import DialogueStateTracker

from dialogx.core.manifest import bundle_folder
from tests.rasa_server import Rasa, endpoints, train_example

RULE = "when are you open?"
TEN_TURNS = ["hello", "I live in Oslo", "the food was cold", "Why is that?", "yes", RULE] + [
    "Tell me more"
] * 4
PROBES = 15


def timed(bot: Rasa, sender: str) -> float:
    start = time.perf_counter()
    assert "noon" in bot.say(sender, RULE)[0]
    return 1000 * (time.perf_counter() - start)


def medians(bots: dict[str, Rasa], senders: list[str]) -> dict[str, float]:
    times = defaultdict(list)
    for sender in senders:
        for name, bot in bots.items():
            times[name].append(timed(bot, sender))
    return {name: statistics.median(values) for name, values in times.items()}


def report(title: str, found: dict[str, float]) -> None:
    print(f"{title}:", ", ".join(f"{name} {ms:.1f} ms" for name, ms in found.items()), flush=True)


def fill(db: Path, sender: str, events: list[dict[str, Any]], turns: int) -> None:
    """One session: the events of ten real turns, again and again."""
    first = next(at for at, event in enumerate(events) if event["event"] == "user")
    chosen, now = events[:first] + events[first:] * (turns // 10), time.time()
    stamped = [e | {"timestamp": now - (len(chosen) - at) / 1000} for at, e in enumerate(chosen)]
    asyncio.run(SQLTrackerStore(db=str(db)).save(DialogueStateTracker.from_dict(sender, stamped)))


def while_generating(bot: Rasa) -> float:
    stop = threading.Event()

    def chat() -> None:
        while not stop.is_set():
            bot.say("talker", "Tell me a long story")

    (talker := threading.Thread(target=chat)).start()
    times = []
    for probe in range(4 * PROBES):
        time.sleep(0.1)
        times.append(timed(bot, f"busy{probe // 5}"))
    stop.set()
    talker.join()
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--rasa-model", type=Path, help="the trained example; saves a minute")
    args = parser.parse_args()
    bundle, long = bundle_folder(args.model).absolute(), {"min_tokens": 96, "max_tokens": 96}
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        model, bots = args.rasa_model or train_example(Path(scratch)), {}
        for name in ("stock", "dialogx", "compact", "stock in memory", "dialogx in memory"):
            (folder := Path(scratch) / name).mkdir()
            own = {"store": None} if "memory" in name else {}
            given = endpoints(folder, bundle, nlg=long, compact=name == "compact", **own)
            given = {"tracker_store": given["tracker_store"]["store"]} if "stock" in name else given
            bots[name] = stack.enter_context(Rasa(folder, model, given)).ready()
        report("Turns 1 to 5", medians(bots, [f"new{n // 5}" for n in range(4 * PROBES)]))
        bots = {name: bot for name, bot in bots.items() if "memory" not in name}

        ours = bots["dialogx"]
        idle = [time.sleep(0.1) or timed(ours, f"idle{n // 5}") for n in range(4 * PROBES)]
        busy = {"idle": statistics.median(idle), "during a reply": while_generating(ours)}
        report("Another user's turn", busy)

        for text in TEN_TURNS:
            ours.say("sample", text)
        events = ours.call("GET", "/conversations/sample/tracker")["events"]
        senders = {10: [f"short{n}" for n in range(PROBES)], 3000: ["long"]}
        for turns, names in senders.items():
            for name in bots:
                for sender in names:
                    fill(Path(scratch) / name / "rasa.db", sender, events, turns)
            report(f"Turn {turns:,}, taking the history in", medians(bots, names))
            report(f"Turn {turns:,}", medians(bots, (names * PROBES)[:PROBES]))


if __name__ == "__main__":
    main()
