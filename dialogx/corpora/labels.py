"""Chats whose states have been checked against a schema."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.slots import Slot, as_text
from dialogx.core.spelling import folded_label
from dialogx.core.turns import Message
from dialogx.corpora.files import shown
from dialogx.corpora.reader import checked_chat, read_entries


def read_labelled(
    sources: Iterable[str | Path], slots: Sequence[Slot], strict: bool = True
) -> list[list[Message]]:
    """Each state has the schema's names and typed values, and is on a user's turn.

    Unless `strict`, labels outside the schema stay as they are, and no tracker gets them right.
    """
    by_name, chats = {folded_label(slot.name): slot for slot in slots}, []
    for source in sources:
        strays: list[str] = []
        found = []
        for place, record, stem in read_entries(source):
            messages = checked_chat(place, record, stem).messages
            for at, message in enumerate(messages):
                if message.role != "user" or message.state is None:
                    messages[at] = replace(message, state=None)
                    continue
                state, faults = _checked(message.state, by_name)
                messages[at] = replace(message, state=state)
                strays += [f"{place}, message {at + 1}: {fault}" for fault in faults]
            found += [messages] * any(message.state is not None for message in messages)
        if strays and strict:
            more = f" {len(strays) - 1:,} more labels are outside it too." * (len(strays) > 1)
            raise DialogxError(
                f"{strays[0]}.{more} Correct the labels or the schema, or add --allow-stray-labels."
            )
        if not any(message.state for chat in found for message in chat):
            raise DialogxError(
                f"No user's message in {shown(source)} has a state. Label them with the whole "
                'state after each, like "state": {"day": "sunday"}.'
            )
        chats += found
    return chats


def _checked(state: dict[str, Any], by_name: dict[str, Slot]) -> tuple[dict[str, Any], list[str]]:
    checked, faults = {}, []
    for name, label in state.items():
        if label in (None, "", []):
            continue
        label = label[0] if isinstance(label, list) and len(label) == 1 else label
        slot = by_name.get(folded_label(name))
        value = slot.typed(as_text(label)) if slot and not isinstance(label, list | dict) else None
        if slot is None:
            faults.append(f"The schema has no slot {name!r}")
        elif value is None:
            allowed = ", ".join(slot.choices[:12]) or (
                "a number" if slot.type == "float" else "text"
            )
            faults.append(f"The schema's slot {slot.name!r} takes {allowed}, not {label!r}")
        checked[slot.name if slot else name] = as_text(label) if value is None else value
    return checked, faults
