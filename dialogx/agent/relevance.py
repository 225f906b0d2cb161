"""The GRU graph: the paper's prediction of the next turn, and its attention over earlier ones."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from dialogx.agent.runtime import open_session
from dialogx.core.manifest import RELEVANCE, RelevanceSpec


class Reading(NamedTuple):
    energies: np.ndarray  # of each earlier turn and then of the new one; their softmax is alpha
    prediction: np.ndarray  # b'_{t+1}


class Relevance:
    def __init__(self, folder: Path, spec: RelevanceSpec, device: str) -> None:
        self.spec = spec
        self._session = open_session(folder / f"{RELEVANCE}.onnx", device)
        self.start = np.zeros((spec.layers, 1, spec.size), np.float32)

    def advance(self, state: np.ndarray, vectors: np.ndarray, seen: int = 0) -> list[np.ndarray]:
        """The state after `vectors` [turns, size], and their keys [turns, attention_size].

        `state` already covers the first `seen` of them.
        """
        unread = seen < len(vectors)  # the GRU operator needs at least one step
        keys = np.zeros((1, self.spec.attention_size), np.float32)
        new_state, new_keys = self._run(
            ["new_state", "new_keys"], state, vectors, keys, min(seen, len(vectors) - 1)
        )
        return [new_state if unread else state, new_keys[0]]

    def read(self, state: np.ndarray, vector: np.ndarray, keys: np.ndarray) -> Reading:
        """What the GRU would make of `vector`, if it came next."""
        # On onnxruntime 1.23, the graph of format 1 fails without a key.
        given = keys if len(keys) else np.zeros((1, keys.shape[1]), np.float32)
        outputs = self._run(["energies", "prediction"], state, vector[None], given, 0)
        energies, prediction = (each[0] for each in outputs)
        if len(energies) == len(given):  # format 1 gives the new turn none, and has no Z to need it
            energies = np.pad(energies, (0, 1))
        return Reading(energies[-len(keys) - 1 :], prediction)

    def _run(
        self, outputs: list[str], state: np.ndarray, turns: np.ndarray, keys: np.ndarray, seen: int
    ) -> list[np.ndarray]:
        feed = {"vectors": turns[None], "seen": np.array([seen], np.int64)}
        return self._session.run(outputs, feed | {"state": state, "keys": keys[None]})
