"""Chats from templates, with every operation and source of a value, for a tiny tracker."""

import json
import random
from pathlib import Path

SCHEMA = Path(__file__).with_suffix(".yml")
TRAIN, TABLE = "I need a train on Sunday for six", "and a table for the same group that day"
DAYS, PLACES = ["Monday", "Friday", "Sunday"], ["Golden Wok", "Rice Boat", "Nandos"]
NUMBERS = {"two": 2, "four": 4, "six": 6}
SMALL_TALK = ["Nice weather.", "It rains.", "hello", "Thanks a lot.", "19:00"]
ANSWERS = [
    "All right.",
    "At what time?",
    "Trains run every half hour, and the station is next door.",
]


def chat(rng):
    state, messages, answers = {}, [], rng.choice([0.2, 1])
    for _ in range(rng.randint(2, 14)):
        day, place, number = rng.choice(DAYS), rng.choice(PLACES), rng.choice(list(NUMBERS))
        train = {"train-day": day, "train-people": NUMBERS[number]}
        moves = [
            *((None, text, {}) for text in SMALL_TALK * 2),
            *[(None, f"I need a train on {day} for {number}", train)] * 3,
            (None, f"a table on {day}", {"table-day": day}),
            (None, "we would sit in the garden", {"table-outside": True}),
            (None, "any day will do to eat", {"table-day": "dontcare"}),
            (None, "forget the train", dict.fromkeys(train)),
            (f"How about {place}?", "yes please", {"table-place": place}),
        ]
        if "train-day" in state:
            moves += [(None, TABLE, {k.replace("train", "table"): state[k] for k in train})] * 4
        offer, text, change = rng.choice(moves)
        if offer or (messages and rng.random() < answers):
            messages.append({"role": "assistant", "content": offer or rng.choice(ANSWERS)})
        state = {slot: value for slot, value in (state | change).items() if value is not None}
        messages.append({"role": "user", "content": text, "state": state})
    return messages


def write(path, count, seed=0):
    rng = random.Random(seed)
    path.write_text("\n".join(json.dumps({"id": n, "messages": chat(rng)}) for n in range(count)))
    return path


TEXTS = [each["content"] for seed in range(50) for each in chat(random.Random(seed))]
