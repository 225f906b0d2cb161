"""Weaves the single cases of this folder into chats with questions."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dialogx.core.turns import Message
from dialogx.core.words import words
from dialogx.training import small_talk

HERE = Path(__file__).parent
_VALID_EVERY = 12
_ACKS = ["Noted.", "Okay.", "Good to know.", "Got it. Anything else?", "I see. How is that going?"]
_ASIDES = [
    *("Quick one.", "Sorry, my memory is terrible today.", "Hi again!", "Thanks for that."),
    *("Can you help me?", "I need to check something, please.", "Okay, one more thing."),
]

Case = dict[str, str]


class Probe(NamedTuple):
    kind: str  # "fact", "advice", "general", "check", or "mention" for one that asks nothing
    message: str
    evidence: int  # an index into the chat
    outdated: int | None = None
    reply: str = ""


def read(name: str, split: str | None = None) -> list[Case]:
    path = small_talk.FILE if name == "filler" else HERE / f"{name}.jsonl"
    lines = path.read_text("utf-8").splitlines()
    held_out = [number % _VALID_EVERY == 0 for number in range(len(lines))]
    pairs = zip(lines, held_out, strict=True)
    return [json.loads(line) for line, out in pairs if not split or out == (split == "valid")]


def chats(split: str, seed: int = 0) -> Iterator[tuple[list[Message], list[Probe]]]:
    """Each fact once. A chat holds from 1 to 6, among from 0 to 90 exchanges of small talk."""
    rng, facts, filler = random.Random(seed), read("facts", split), read("filler")
    others = {name: read(name, split) for name in ("advice", "general", "checks")}
    rng.shuffle(facts)
    while facts:
        cases = [facts.pop() for _ in facts[: rng.choice([1, 1, 3, 6, 6])]]
        talk = rng.sample(filler, rng.choice([0, 2, 5, 20, 60, 90]))
        yield _weave(cases, *(rng.choice(each) for each in others.values()), talk, rng)


def _weave(
    cases: list[Case],
    advice: Case,
    general: Case,
    check: Case,
    talk: list[Case],
    rng: random.Random,
) -> tuple[list[Message], list[Probe]]:
    crowded = len(cases) > 1 or len(talk) > 2
    timed = [(rng.random(), e["user"], e["assistant"]) for e in [*talk, *[advice] * crowded]]
    timed += [
        (rng.random(), each["fact"], rng.choice(_ACKS)) for each in [general, check] * crowded
    ]
    for case in cases:
        start = rng.random()
        timed.append((start, case["fact"], case["ack"]))
        chances = {"correction": 0.45, "news": 0.45, "distractor": 0.6, "question": 0.1}
        for field in (field for field, chance in chances.items() if rng.random() < chance):
            time = rng.uniform(0 if field == "distractor" and rng.random() < 0.3 else start, 1)
            if field == "correction" and rng.random() < 0.1:  # a slip, put right at once
                time = start + 1e-9
            timed.append((time, case[field], rng.choice(_ACKS)))
    texts = [text for _, *exchange in sorted(timed) for text in exchange]

    probes = []
    for case in cases:
        at, outdated, answer = texts.index(case["fact"]), None, case["answer"]
        if case["correction"] in texts:
            at, outdated, answer = texts.index(case["correction"]), at, case["new_answer"]
        elif case["news"] not in texts and rng.random() < 0.3:
            probes.append(Probe("mention", case["news"], at))
        reply = case["reply"].replace("{}", answer)
        for question in (case["question"], case["paraphrase"]):
            aside = rng.choice([*_ASIDES, *(each["user"] for each in talk[:1])]) + " "
            probes.append(
                Probe("fact", aside * (rng.random() < 0.1) + question, at, outdated, reply)
            )
        typed = " ".join(case["question"][start:end] for _, start, end in words(case["question"]))
        if typed and rng.random() < 0.15:  # as into a search box
            probes.append(Probe("mention", typed, at, outdated))
    if crowded:
        reply = advice["reply"].replace("{}", advice["answer"])
        probes.append(
            Probe("advice", advice["question"], texts.index(advice["assistant"]), None, reply)
        )
        for kind, case in (("general", general), ("check", check)):
            probes.append(
                Probe(kind, case["question"], texts.index(case["fact"]), None, case["reply"])
            )
    roles = ["user", "assistant"] * (len(texts) // 2)
    return [Message(role=role, text=text) for role, text in zip(roles, texts, strict=True)], probes
