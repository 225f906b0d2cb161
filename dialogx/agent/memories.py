"""The memories of recent conversations, brought up to date from the database before each use."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from dialogx.agent.encoder import Encoded, Encoder
from dialogx.agent.memory import Memory
from dialogx.agent.relevance import Relevance
from dialogx.core.turns import Turn
from dialogx.core.words import passages
from dialogx.db.caches import Caches
from dialogx.db.conversations import Conversation

_PAGE = 256  # turns read, encoded and stored at a time
_SAVE_STATE_EVERY = 64  # turns; fewer are quicker to replay than to save
_MAX_PASSAGES = 25_000  # about 4 KB each; the conversation in use is kept whatever its size
_MAX_CONVERSATIONS = 1_000

Span = tuple[Conversation, int, int]  # its first and last positions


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

    def index(
        self, conversations: Iterable[Conversation], advance: Callable[[int], object]
    ) -> None:
        """Store whatever vectors they lack, reporting each page of turns.

        Short ones have no GRU state to save, and share pages so that every core has texts.
        """
        pages: defaultdict[int, list[Span]] = defaultdict(list)
        total = 0
        for each in conversations:
            if each.turns >= _SAVE_STATE_EVERY:
                self._sync(_Entry(), each, each.turns, advance)
            else:
                total += each.turns
                pages[total // _PAGE].append((each, 1, each.turns))
        for page in pages.values():
            self._encoded(page)
            advance(sum(last for _, _, last in page))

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
        if rows := self._encoded([(conversation, first, last)])[0]:
            memory.extend([turn for turn, _ in rows], [encoded for _, encoded in rows])
        memory.covered = last

    def _encoded(self, spans: Sequence[Span]) -> list[list[tuple[Turn, Encoded]]]:
        """The turns of each span, with their vectors. Those that were missing are now stored."""
        read = [
            [(t, self._cached(t, data)) for t, data in self._caches.read(each.id, first, last)]
            for each, first, last in spans
        ]
        missing = [turn for rows in read for turn, cached in rows if not cached]
        fresh, found = iter(self._encoder.turns(missing)), []
        for (conversation, _, _), rows in zip(spans, read, strict=True):
            new = {turn.position: next(fresh) for turn, cached in rows if not cached}
            if new:
                self._caches.write(conversation, {at: each.to_bytes() for at, each in new.items()})
            found.append([(turn, cached or new[turn.position]) for turn, cached in rows])
        return found

    def _cached(self, turn: Turn, data: bytes | None) -> Encoded | None:
        """Nothing, if the turn was edited in SQL to another number of passages."""
        cached = Encoded.from_bytes(data, self._encoder.spec.size) if data else None
        return cached if cached and len(cached.codes) == len(passages(turn.text)) else None

    def _evict(self) -> None:
        with self._lock:
            total = sum(entry.size for entry in self._entries.values())
            while len(self._entries) > 1 and (
                total > _MAX_PASSAGES or len(self._entries) > _MAX_CONVERSATIONS
            ):
                total -= self._entries.pop(next(iter(self._entries))).size
