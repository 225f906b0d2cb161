"""The data sets that have dialogue states, or questions and answers."""

from typing import Any

import xxhash

from dialogx.core.turns import ROLES, Chat, Message

_MULTIWOZ_DOMAINS = ("attraction", "hotel", "restaurant", "taxi", "train")  # the usual 30 slots
_MULTIWOZ_UNSET = ("", "not mentioned", "none")
_MULTIWOZ_DONTCARE = ("dont care", "don't care", "do n't care", "do nt care")
_UNDISCLOSED = "__UNDISCLOSED__"


def multiwoz(record: Any) -> Chat:
    """The state after a user's turn is kept on the system's turn that follows it."""
    log, messages = record["log"], []
    for at, turn in enumerate(log):
        has_state = at % 2 == 0 and at + 1 < len(log)
        state = _multiwoz_state(log[at + 1]["metadata"]) if has_state else None
        messages.append(Message(role=ROLES[at % 2], text=turn["text"].strip(), state=state))
    return Chat(record["id"].removesuffix(".json"), messages)


def sgd(record: Any) -> Chat:
    """A turn has frames only for the services that it is about; the others keep their state."""
    services: dict[str, dict[str, str]] = {}
    messages = []
    for turn in record["turns"]:
        role, state = {"USER": "user", "SYSTEM": "assistant"}.get(turn["speaker"]), None
        if role == "user":
            for frame in turn["frames"]:
                services[frame["service"]] = _sgd_state(frame, services.get(frame["service"], {}))
            state = {slot: value for each in services.values() for slot, value in each.items()}
        if text := turn["utterance"].strip():  # the published test split has blank ones
            messages.append(Message(role=role or turn["speaker"], text=text, state=state))
    # Every split numbers its dialogues from 1_00000.
    digest = xxhash.xxh32_hexdigest(ascii([message.text for message in messages]).encode())
    return Chat(f"{record['dialogue_id']}-{digest}", messages)


def avsd(record: Any) -> Chat:
    messages = [
        Message(role=role, text=pair[field])
        for pair in record["dialog"]
        for role, field in zip(ROLES, ("question", "answer"), strict=True)
        if pair[field] != _UNDISCLOSED
    ]
    return Chat(record["image_id"], messages)


def _multiwoz_state(metadata: Any) -> dict[str, str]:
    state = {}
    for domain in _MULTIWOZ_DOMAINS:
        for part, prefix in (("semi", ""), ("book", "book ")):
            for slot, raw in metadata.get(domain, {}).get(part, {}).items():
                if slot in ("booked", "ticket"):  # the system's results, and not the user's wishes
                    continue
                if (value := raw.strip().lower()) not in _MULTIWOZ_UNSET:
                    name = f"{domain}-{prefix}{slot.lower()}"
                    state[name] = "dontcare" if value in _MULTIWOZ_DONTCARE else value
    return dict(sorted(state.items()))


def _sgd_state(frame: Any, before: dict[str, str]) -> dict[str, str]:
    """A value keeps its first spelling. MultiWOZ 2.2's slots begin with their service already."""
    prefix, state = f"{frame['service']}-", {}
    for slot, spellings in frame["state"]["slot_values"].items():
        name = prefix + slot.removeprefix(prefix)
        if spellings:
            state[name] = before[name] if before.get(name) in spellings else spellings[0]
    return state
