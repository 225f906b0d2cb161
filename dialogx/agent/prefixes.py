"""Keys and values kept for the next prompt that starts the same way."""

import threading
from collections.abc import Sequence

from dialogx.agent.search import common_start
from dialogx.agent.tree import Tree

_MOST_BYTES = 128 * 2**20


class Prefixes:
    """Each conversation's latest tree is its own. Only the persona's is for all."""

    def __init__(self) -> None:
        self._trees: dict[tuple[str | None, bool], Tree] = {}  # least recently used first
        self._lock = threading.Lock()

    def longest(
        self, prompt: Sequence[int], adapted: bool, owner: str | None
    ) -> tuple[Tree | None, int]:
        """The tree that has most of `prompt`, and how many tokens that is."""
        with self._lock:
            keys = [key for key in {(None, adapted), (owner, adapted)} if key in self._trees]
            trees = [self._trees.setdefault(key, self._trees.pop(key)) for key in keys]
        found = ((tree, len(common_start([tree.trunk, prompt]))) for tree in trees)
        return max(found, key=lambda each: each[1], default=(None, 0))

    def keep(self, tree: Tree, owner: str | None) -> None:
        """The tree must not change from here on. The persona's has no owner."""
        with self._lock:
            self._trees.pop((owner, tree.adapted), None)
            self._trees[owner, tree.adapted] = tree
            while self._trees and sum(e.cache.nbytes for e in self._trees.values()) > _MOST_BYTES:
                del self._trees[next(iter(self._trees))]

    def drop(self, owner: str) -> None:
        with self._lock:
            self._trees = {key: tree for key, tree in self._trees.items() if key[0] != owner}
