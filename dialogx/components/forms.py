"""Fills the listed slots from the dialogue state at the moment when a form starts."""

import asyncio
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from rasa.core.actions import forms
from rasa.shared.core.events import SlotSet

from dialogx.components.events import METADATA
from dialogx.components.recorder import Recorder, report
from dialogx.core.errors import DialogxError, NotFoundError
from dialogx.core.rasa_names import conversation_of
from dialogx.core.settings import check_names, check_number
from dialogx.core.slots import DONTCARE, TYPES, Slot, as_text

_PATIENCE_SECONDS = 5  # then the form asks


@dataclass(frozen=True)
class Filling:
    names: dict[str, str]  # each of Rasa's slots, and its name in the state
    confidence: float

    @classmethod
    def parse(cls, listed: Any, confidence: Any) -> "Filling":
        is_list = isinstance(listed, list | None)
        pairs = [(each, each) for each in listed or []] if is_list else []
        pairs = list(listed.items()) if isinstance(listed, Mapping) else pairs
        if not (is_list or pairs) or not all(isinstance(n, str) for pair in pairs for n in pair):
            raise DialogxError("fill_slots must list slots of the domain, like [day, people].")
        return cls(dict(pairs), check_number("fill_confidence", confidence, float, 0, 1))

    def check(self, domain: Any) -> None:
        check_names(self.names, [slot.name for slot in domain.slots], "slot in fill_slots")


class Filler:
    """`source` is an Agent or a Client."""

    def __init__(self, filling: Filling, recorder: Recorder, source: Any) -> None:
        self._filling, self._recorder, self._source = filling, recorder, source
        forms.FormAction = FillingForm  # Rasa has no other way to act just as a form starts

    async def events(self, required: list[str], tracker: Any) -> list[SlotSet]:
        names, conversation = self._filling.names, conversation_of(tracker.sender_id)
        empty = [slot for slot in required if slot in names and tracker.get_slot(slot) is None]
        if not (conversation and empty):
            return []
        try:
            state = await asyncio.wait_for(self._state(conversation, tracker), _PATIENCE_SECONDS)
        except NotFoundError:
            return []
        except Exception as error:
            report("The state could not be read, so the form asks for everything", error)
            return []
        events = []
        for slot in empty:
            known = state.get(names[slot])
            if known and known.may_fill(self._filling.confidence):
                value = _for_rasa(known.value, tracker.slots[slot])
                if value is not None:
                    events.append(SlotSet(slot, value, metadata={METADATA: asdict(known)}))
        return events

    async def _state(self, conversation: str, tracker: Any) -> Any:
        await self._recorder.record(conversation, tracker)
        return await asyncio.to_thread(self._source.slots, conversation)


class FillingForm(forms.FormAction):
    async def activate(self, output_channel: Any, nlg: Any, tracker: Any, domain: Any) -> list[Any]:
        """Rasa then maps the latest message over our values, and validates all that are set."""
        filler = getattr(nlg, "filler", None)
        ours = await filler.events(self.required_slots(domain), tracker) if filler else []
        for event in ours:
            tracker.update(event)  # a copy, made for the activation
        return [*ours, *await super().activate(output_channel, nlg, tracker, domain)]


def _for_rasa(value: Any, slot: Any) -> Any:
    """None if a slot of this type cannot hold it."""
    if slot.type_name == "list":
        return value if isinstance(value, list) else [value]
    if slot.type_name not in TYPES:
        return value
    if isinstance(value, list | dict):
        return None
    listed = {as_text(each): each for each in getattr(slot, "values", []) if each != "__other__"}
    typed = Slot(slot.name, slot.type_name, values=tuple(listed)).typed(as_text(value))
    return listed.get(typed, None if typed == DONTCARE else typed)
