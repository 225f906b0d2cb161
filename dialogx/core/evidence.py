"""Which earlier turns a real chat drew on, read off its next replies and its state labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dialogx.core.turns import Message
from dialogx.core.words import stems

RECENT = 2  # the message and the turn before it are always in the prompt
_COMMON = 0.05  # a word in a larger share of all turns is the domain's, not any one turn's


class Need(NamedTuple):
    """A word that is used next, and that only turns before the recent ones hold."""

    holders: list[int]  # their indices
    pointed_at: bool  # one of them shares a word with the message


def common_words(chats: Iterable[Sequence[Message]]) -> frozenset[str]:
    turns = [set(stems(message.text)) for chat in chats for message in chat]
    counts = Counter(stem for turn in turns for stem in turn)
    return frozenset(stem for stem, n in counts.items() if n > max(_COMMON * len(turns), 10))


def needs(chat: Sequence[Message], common: frozenset[str]) -> Iterator[tuple[int, list[Need]]]:
    """For the index of each message: the words of the next turn, and of values new to the state."""
    words = [set(stems(message.text)) - common for message in chat]
    holders: dict[str, list[int]] = {}
    state: dict[str, object] = {}
    for at, message in enumerate(chat):
        used = set(words[at + 1]) if at + 1 < len(chat) else set()
        if message.state is not None:
            changed = (value for slot, value in message.state.items() if state.get(slot) != value)
            used.update(stems(" ".join(map(str, changed))))
            state = message.state
        if at < RECENT:
            continue
        for stem in words[at - RECENT]:
            holders.setdefault(stem, []).append(at - RECENT)
        earlier = used.intersection(holders).difference(*words[at - RECENT + 1 : at + 1])
        found = [holders[stem][:] for stem in sorted(earlier)]
        if found:
            yield at, [Need(each, any(words[i] & words[at] for i in each)) for each in found]
