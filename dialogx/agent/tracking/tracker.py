"""The tracker graph: the state after a message, from the state before and the selected turns."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from dialogx.agent.runtime import open_session, open_tokenizer
from dialogx.agent.tracking.decisions import Decider
from dialogx.agent.tracking.inputs import TURN_TOKENS, Inputs, Said, Step, show
from dialogx.core.manifest import TRACKER
from dialogx.core.slots import State, slots_from_json
from dialogx.core.turns import Turn
from dialogx.core.words import passages

TOP_K, LAST_M = 2, 2  # Table 4's context

Run = Callable[[dict[str, np.ndarray]], Sequence[np.ndarray]]


class Tracker:
    def __init__(self, folder: Path, device: str) -> None:
        raw = json.loads((folder / f"{TRACKER}.schema.json").read_bytes())
        self.slots = slots_from_json(raw["slots"])
        self.inputs = Inputs(open_tokenizer(folder, TRACKER), self.slots)
        self._decider = Decider(self.slots, raw["spellings"])
        session = open_session(folder / f"{TRACKER}.onnx", device)
        self.run: Run = partial(session.run, None)

    def track(
        self,
        earlier: Sequence[Turn],
        selected: Iterable[int],
        message: Turn,
        state: State,
        slots: Sequence[int] | None = None,
    ) -> State:
        """`selected` are rising indices into `earlier`. A long message is read piece by piece."""
        at, known = len(earlier), cache(lambda index: self.inputs.said(earlier[index]))
        indices, slots = [*selected, at], range(len(self.slots)) if slots is None else slots

        def said(piece: Said, index: int) -> Said:
            return piece if index == at else known(index)

        for piece in self._pieces(message):
            step = Step(show(partial(said, piece), indices, at), state, slots)
            outputs = self.run(self.inputs.arrays([step]))
            state = self._decider.state_after(step, [each[0] for each in outputs])
        return state

    def _pieces(self, message: Turn) -> Iterable[Said]:
        whole = self.inputs.said(message)
        if len(whole.ids) < TURN_TOKENS and len(message.text) < 20 * TURN_TOKENS:
            return [whole]
        return (self.inputs.said(replace(message, text=each)) for each in passages(message.text))
