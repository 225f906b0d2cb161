"""The memories of recent conversations, brought up to date from the database before each use."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from dialogx.agent.encoder import Encoded, Encoder
from dialogx.agent.memory import Memory
from dialogx.agent.relevance import Relevance
from dialogx.core.words import passages
from dialogx.db.caches import Caches
from dialogx.db.conversations import Conversation

_PAGE = 256  # turns read, encoded and stored at a time
_SAVE_STATE_EVERY = 64  # turns; fewer are quicker to replay than to save
_MAX_PASSAGES = 25_000  # about 4 KB each; the conversation in use is kept whatever its size
_MAX_CONVERSATIONS = 1_000


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    memory: Memory | None = None
    identity: object = None
    saved_position: int = 0
    size: int = 0


class Memories:
    def __init__(self, caches: Caches, encoder: Encoder, relevance: Relevance) -> None:
        self._caches, self._encoder, self._relevance = caches, encoder, relevance
        self._entries: dict[str, _Entry] = {}  # least recently used first
        self._lock = threading.Lock()

    @contextmanager
    def hold(self, name: str) -> Iterator[Callable[[Conversation, int], Memory]]:
        """Lock a conversation against other threads.

        Yields a function that gives the memory of its turns up to exactly some position.
        """
        with self._lock:
            entry = self._entries[name] = self._entries.pop(name, _Entry())
        try:
            with entry.lock:
                yield lambda conversation, turns: self._sync(entry, conversation, turns)
        finally:
            self._evict()

    def drop(self, name: str) -> None:
        with self._lock:
            self._entries.pop(name, None)

    def index(self, conversation: Conversation, advance: Callable[[int], object]) -> None:
        """Store whatever vectors the conversation lacks, reporting each page of turns."""
        self._sync(_Entry(), conversation, conversation.turns, advance)

    def _sync(
        self,
        entry: _Entry,
        conversation: Conversation,
        turns: int,
        advance: Callable[[int], object] = lambda _: None,
    ) -> Memory:
        memory, entry.memory = entry.memory, None  # a failure must not leave half an update
        if memory is None or entry.identity != conversation.identity or memory.covered > turns:
            memory = Memory(self._relevance)
            saved = self._caches.read_state(conversation) if turns >= _SAVE_STATE_EVERY else None
            if saved and saved[0] <= turns:
                memory.state_position = saved[0]
                memory.state = np.frombuffer(saved[1], "<f4").reshape(memory.state.shape)
            entry.identity, entry.saved_position = conversation.identity, memory.state_position
        for first in range(memory.covered + 1, turns + 1, _PAGE):
            last = min(first + _PAGE - 1, turns)
            self._load(memory, conversation, first, last)
            advance(last - first + 1)
        if turns >= entry.saved_position + _SAVE_STATE_EVERY:
            self._caches.write_state(conversation, turns, memory.state.astype("<f4").tobytes())
            entry.saved_position = turns
        entry.memory, entry.size = memory, len(memory.codes)
        return memory

    def _load(self, memory: Memory, conversation: Conversation, first: int, last: int) -> None:
        rows = self._caches.read(conversation.id, first, last)
        encoded = {}
        for turn, data in rows:
            cached = Encoded.from_bytes(data, self._encoder.spec.size) if data else None
            if cached and len(cached.codes) == len(passages(turn.text)):  # or it was edited in SQL
                encoded[turn.position] = cached
        if missing := {turn.position: turn for turn, _ in rows if turn.position not in encoded}:
            fresh = dict(zip(missing, self._encoder.turns(list(missing.values())), strict=True))
            self._caches.write(conversation, {at: each.to_bytes() for at, each in fresh.items()})
            encoded |= fresh
        if rows:
            memory.extend([turn for turn, _ in rows], [encoded[turn.position] for turn, _ in rows])
        memory.covered = last

    def _evict(self) -> None:
        with self._lock:
            total = sum(entry.size for entry in self._entries.values())
            while len(self._entries) > 1 and (
                total > _MAX_PASSAGES or len(self._entries) > _MAX_CONVERSATIONS
            ):
                total -= self._entries.pop(next(iter(self._entries))).size
