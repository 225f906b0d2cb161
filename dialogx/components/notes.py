"""What Rasa's events say about the listed slots: entities for them, and when they were used up."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dialogx.core.slots import Note
from dialogx.corpora.rasa_events import METADATA, as_turn

_UNSURE = 0.5  # of one of several entities, or of an entity that suits two slots of a form


class Notes:
    """`names` maps each of Rasa's slots to its name in the state."""

    def __init__(self, names: Mapping[str, str], domain: Any) -> None:
        self._names, self._slots = names, {slot.name: slot for slot in domain.slots}
        self._forms = {form: domain.required_slots_for_form(form) for form in domain.form_names}

    def of(self, events: Sequence[Any], start: int = 0) -> list[Note]:
        """From the events from `start` on. A note with no user's turn before it has no key."""
        key = next(filter(None, map(_user_key, _back(events, start))), "")
        notes: list[Note] = []
        for at, event in enumerate(events[start:], start):
            if own := _user_key(event):
                key = own
                notes += self._mentions(key, event)
            for slot, how in self._ended(events, at):
                if slot in self._names:
                    notes.append(Note(key, self._names[slot], how))
        return notes

    def _ended(self, events: Sequence[Any], at: int) -> list[tuple[str, str]]:
        event = events[at]
        if event.type_name == "slot" and METADATA not in event.metadata:
            return [(event.key, "spent" if event.value is None else "set")]
        if event.type_name == "reset_slots":
            return [(slot, "spent") for slot in self._names]
        if event.type_name == "active_loop" and event.name is None:
            loops = (each.name for each in _back(events, at) if each.type_name == "active_loop")
            return [(slot, "spent") for slot in self._forms.get(next(loops, None), [])]
        return []

    def _mentions(self, key: str, message: Any) -> Iterator[Note]:
        for slot, name in self._names.items():
            if not (found := self._entities(slot, message)):
                continue
            values = list({repr(each["value"]): each["value"] for each in found}.values())
            rivals = {other for slots in self._forms.values() if slot in slots for other in slots}
            shared = any(found[-1] in self._entities(each, message) for each in rivals - {slot})
            is_list = self._slots[slot].type_name == "list"
            confidence = min(float(each.get("confidence_entity", 1)) for each in found)
            confidence *= _UNSURE if shared or (len(values) > 1 and not is_list) else 1
            yield Note(key, name, "entity", values if is_list else values[-1], round(confidence, 2))

    def _entities(self, slot: str, message: Any) -> list[dict[str, Any]]:
        """By the slot's mappings, but for their conditions, which say when Rasa fills it."""
        mappings = [
            mapping
            for mapping in self._slots[slot].mappings
            if mapping["type"] == "from_entity" and _allows(mapping, message.intent_name)
        ]
        return [
            entity
            for entity in message.entities
            if entity.get("value") is not None
            and any(
                all(
                    mapping.get(field) == entity.get(field) for field in ("entity", "role", "group")
                )
                for mapping in mappings
            )
        ]


def _allows(mapping: Mapping[str, Any], intent: str | None) -> bool:
    wanted, unwanted = (
        [names] if isinstance(names, str) else names or []
        for names in (mapping.get("intent"), mapping.get("not_intent"))
    )
    return intent not in unwanted and (not wanted or intent in wanted)


def _user_key(event: Any) -> str | None:
    turn = as_turn(event) if event.type_name == "user" else None
    return turn[0] if turn else None


def _back(events: Sequence[Any], end: int) -> Iterator[Any]:
    return (events[at] for at in reversed(range(end)))
