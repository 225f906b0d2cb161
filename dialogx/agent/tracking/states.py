"""Each conversation's state, brought up to its latest turn before it is used."""

from collections.abc import Callable, Mapping

from dialogx.agent.memory import Memory
from dialogx.agent.scoring import Scorer, Scores
from dialogx.agent.tracking.tracker import LAST_M, TOP_K, Tracker
from dialogx.core.selection import select
from dialogx.core.slots import State, Value
from dialogx.core.turns import Turn
from dialogx.db.caches import Caches
from dialogx.db.conversations import Conversation
from dialogx.db.slots import Slots

_PAGE = 256  # turns tracked between writes

MemoryOf = Callable[[Conversation, int], Memory]


class States:
    """The caller holds the conversation's memory, which is walked forward through new turns."""

    def __init__(
        self,
        slots: Slots,
        caches: Caches,
        scorer: Scorer,
        weights: Mapping[str, float],
        tracker: Tracker | None,
    ) -> None:
        self._slots, self._caches, self._tracker = slots, caches, tracker
        self._scorer, self._weights = scorer, weights

    def read(self, conversation: Conversation) -> dict[str, Value]:
        """Entities stand in only for the slots that the tracker does not know."""
        stored = self._slots.read(conversation)
        known = {slot.name for slot in self._tracker.slots} if self._tracker else ()
        entities = {slot: each for slot, each in stored.entities.items() if slot not in known}
        return dict(sorted((stored.state | entities).items()))

    def catch_up(self, conversation: Conversation, memory_of: MemoryOf, last: int) -> None:
        """Track the turns up to the position `last` that have not been tracked."""
        while self._tracker and (before := self._slots.read(conversation)).position < last:
            end, state, states = min(before.position + _PAGE, last), before.state, {}
            for turn, data in self._caches.read(conversation.id, before.position + 1, end):
                if turn.role == "user":
                    memory = memory_of(conversation, turn.position - 1)
                    scores = self._scorer.score_turn(memory, turn, data, self._weights)
                    state = states[turn.position] = self._after(memory, scores, turn, state)
            if not states and end == last:  # not worth a write
                return
            written = self._slots.write(conversation, before, states, end)
            if written and end == last:
                return
            if not written and self._slots.read(conversation).position <= before.position:
                return  # turns were hidden or erased meanwhile; the next call sees that

    def track(self, conversation: Conversation, memory: Memory, scores: Scores, turn: Turn) -> None:
        """A new message, from the scores that its reply uses. `catch_up` has come before."""
        if self._tracker and (before := self._slots.read(conversation)).position < turn.position:
            state = self._after(memory, scores, turn, before.state)
            self._slots.write(conversation, before, {turn.position: state}, turn.position)

    def _after(self, memory: Memory, scores: Scores, turn: Turn, state: State) -> dict[str, Value]:
        assert self._tracker
        selected = select(scores.totals, TOP_K, LAST_M)
        return dict(self._tracker.track(memory.turns, selected, turn, state))
