"""The decoder: it gives each prompt a tree, with as much of the work done as earlier ones allow."""

import weakref
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dialogx.agent.cache import CHUNK, DecoderGraph
from dialogx.agent.lanes import LANES, Lane
from dialogx.agent.prefixes import Prefixes
from dialogx.agent.runtime import open_session
from dialogx.agent.tree import Tree
from dialogx.core.manifest import PREFIX, DecoderSpec


class Decoder:
    def __init__(self, folder: Path, spec: DecoderSpec, device: str) -> None:
        self.spec, self.graph = spec, DecoderGraph(folder, spec, device)
        self._prefix = open_session(folder / f"{PREFIX}.onnx", device) if spec.z else None
        # A GPU runs a prompt sooner than it could fetch one. Nor do replies share steps there.
        self.for_cpu = device == spec.target == "cpu"
        self.prefixes = Prefixes()
        lanes = range(1, LANES + 1) if self.graph.replays else ()
        self._free_lanes = deque(Lane(self.graph, number) for number in lanes)

    def z(self, summary: np.ndarray) -> np.ndarray | None:
        """Equation 6, if this decoder was trained with it."""
        return self._prefix and self._prefix.run(None, {"summary": summary[None]})[0][0]

    def start(
        self,
        prompt: Sequence[int],
        room: int,
        shared: int = 0,
        z: np.ndarray | None = None,
        adapted: bool = False,
        owner: str | None = None,
    ) -> Tree:
        """A tree that is ready to run `prompt`, with `room` cache rows after it.

        The first `shared` tokens are the same in every conversation, and `owner` names this one.
        `z` is the paper's context embedding (equation 6), placed at position 0.
        """
        capacity = len(prompt) + 1 + room
        if self.for_cpu and z is None:
            tree = self._resumed(prompt[:-1], capacity, shared, adapted, owner)
        else:
            tree = self._fresh(capacity, z, adapted)
        tree.pending = list(prompt[tree.used :])
        return tree

    def finish(self, tree: Tree, owner: str | None) -> None:
        if self.for_cpu and owner is not None:
            self.prefixes.keep(tree, owner)

    def _resumed(
        self, prompt: Sequence[int], capacity: int, shared: int, adapted: bool, owner: str | None
    ) -> Tree:
        source, rows = self.prefixes.longest(prompt, adapted, owner)
        if rows < len(persona := prompt[:shared]):
            source, rows = self._fresh(len(persona), None, adapted), len(persona)
            source.feed(persona)
            self.prefixes.keep(source, None)
        if len(prompt) > rows + CHUNK:  # attention reads the whole cache, so it grows as it fills
            capacity = rows + CHUNK
        cache = self.graph.cache(capacity, source.cached(rows) if source else ())
        tree = Tree(self.graph, cache, None, adapted)
        tree.trunk = list(prompt[:rows])
        tree.cut(rows)
        return tree

    def _fresh(self, capacity: int, z: np.ndarray | None, adapted: bool) -> Tree:
        try:
            lane = self._free_lanes.pop()
        except IndexError:
            return Tree(self.graph, self.graph.cache(capacity), z, adapted)
        tree = Tree(self.graph, lane, z, adapted)
        weakref.finalize(tree, self._free_lanes.append, lane)
        return tree
