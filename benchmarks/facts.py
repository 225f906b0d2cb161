"""Does a reply use a fact that was stated 200 turns earlier?

The cases are model-written. Prompts and weights were chosen on `dev`; `test` is for reporting.
"""

import argparse
import json
import random
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from dialogx import Agent
from dialogx.core.turns import Chat, Message

CASES = Path(__file__).parent / "cases"
DISTANCE = 200
CONTEXTS: dict[str, dict[str, int]] = {"dialogx": {}, "last-4": {"top_k": 0, "last_m": 4}}


def read(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (CASES / name).read_text(encoding="utf-8").splitlines()]


def history(case: dict[str, Any], filler: list[dict[str, Any]]) -> list[Message]:
    """Small talk, then the fact, then 200 turns in all before the question."""
    rng = random.Random(case["id"])
    lead = rng.randrange(10)
    exchanges = [tuple(each.values()) for each in rng.sample(filler, lead + DISTANCE // 2)]
    exchanges[lead] = case["fact"], case["ack"]
    places = rng.sample(range(lead + 10, len(exchanges) - 10), 2)
    for place, kind in zip(places, ("distractor", "correction"), strict=True):
        if case[kind]:
            exchanges[place] = (
                case[kind],
                rng.choice(["I see.", "Got it.", "Thanks for telling me."]),
            )
    return [
        Message(role=role, text=text)
        for exchange in exchanges
        for role, text in zip(("user", "assistant"), exchange, strict=True)
    ]


def is_right(case: dict[str, Any], reply: str) -> bool:
    """It holds an accepted answer, and neither the outdated value nor the distractor's."""

    def holds(values: list[str]) -> bool:
        return any(re.search(rf"(?<!\w){re.escape(v)}(?!\w)", reply, re.IGNORECASE) for v in values)

    return holds(case["answers"]) and not holds(case["wrong"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--model")
    parser.add_argument("--show-misses", action="store_true")
    args = parser.parse_args()
    filler, results = read("filler.jsonl"), defaultdict(lambda: defaultdict(list))
    with Agent(":memory:", args.model) as agent:
        for case in read(f"facts_{args.split}.jsonl"):
            for context, settings in CONTEXTS.items():
                turns = history(case, filler)
                agent.import_chats([Chat("case", turns[-3:] if settings else turns)])  # all it sees
                reply = agent.reply("case", case["question"], **settings).text
                agent.forget("case")
                for kind in (case["kind"], "all"):
                    results[context][kind].append(is_right(case, reply))
                if args.show_misses and not settings and not is_right(case, reply):
                    print(f"{case['id']} {case['question']} -> {reply}")
    for context, kinds in results.items():
        shares = (
            f"{k} {sum(v)}/{len(v)} ({sum(v) / len(v):.0%})" for k, v in sorted(kinds.items())
        )
        print(f"{context:8}", ", ".join(shares))


if __name__ == "__main__":
    main()
