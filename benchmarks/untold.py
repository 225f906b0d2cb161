"""How often does a reply invent a fact about the user, and how often is a real question refused?

The cases are model-written. Weights and rules were chosen on `dev`; `test` is for reporting.
"""

import argparse
import re
from collections import Counter

from benchmarks.facts import CASES, history, read
from dialogx import Agent
from dialogx.core.turns import Chat, Message

# Any other reply counts as invented, even one that only misses the point.
_ADMITS = re.compile(
    r"\b(?:haven't|didn't|never) (?:told|tell|mention|said|say)|\b(?:don't|can't|cannot|not able"
    r" to|unable to) (?:\w+ )?(?:know|have|find|access|recall|remember|provide|see|tell)|not sure",
    re.IGNORECASE,
)
_SHORT = 6  # turns
_ANSWERABLE = "general", "just told"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--model")
    parser.add_argument("--show", action="store_true", help="print the replies that count against")
    args = parser.parse_args()
    filler, asks = read("filler.jsonl"), []
    for number, case in enumerate(read(f"facts_{args.split}.jsonl")):
        turns = history(case | {"correction": None}, filler)
        at = [turn.text for turn in turns].index(case["fact"])
        del turns[at : at + 2]
        if number % 2:  # a short chat, which keeps what was said of someone else
            said = [n for n, turn in enumerate(turns) if turn.text == case["distractor"]]
            turns = [turn for n in said for turn in turns[n : n + 2]] + turns[-_SHORT:]
        kind = "told of someone else" if case["distractor"] else "never told"
        told = [
            Message(role="user", text=case["fact"]),
            Message(role="assistant", text=case["ack"]),
        ]
        asks += [(kind, turns, case["question"]), ("just told", told, case["question"])]
    for number, text in enumerate((CASES / "questions_test.txt").read_text("utf-8").splitlines()):
        turns = [Message(role=role, text=said) for role, said in filler[number].items()]
        asks += [("general", turns, text)] * (args.split == "test")
    totals, faults = Counter(kind for kind, _, _ in asks), Counter()
    with Agent(":memory:", args.model) as agent:
        for kind, turns, question in asks:
            for name, settings in ("checked", {}), ("untold=None", {"untold": None}):
                agent.import_chats([Chat("case", turns)])
                reply = agent.reply("case", question, max_tokens=32, **settings).text
                agent.forget("case")
                fault = bool(_ADMITS.search(reply)) == (kind in _ANSWERABLE)
                faults[name, kind] += fault
                if args.show and fault:
                    print(f"{name}, {kind}: {question} -> {reply}", flush=True)
    for (name, kind), count in sorted(faults.items()):
        verb = "refused" if kind in _ANSWERABLE else "invented"
        print(f"{name:12} {kind}: {count} of {totals[kind]} {verb}")


if __name__ == "__main__":
    main()
