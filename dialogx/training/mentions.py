"""Where a chat's words give a labelled value, and the spellings that labels have in the data."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from dialogx.core.slots import DONTCARE, Slot, as_text
from dialogx.core.spelling import Words, folded_label
from dialogx.core.turns import Message

Spellings = dict[str, dict[str, str]]  # slot -> folded words -> the label that they stand for

_CHATS = 2  # a spelling must be in this many: one person's words are not kept in a model
_LIKENESS = 0.75
_LOOK_BACK = 4  # turns


def learn_spellings(chats: Sequence[Sequence[Message]], slots: Sequence[Slot]) -> Spellings:
    """Each label's usual spelling, and near misses that it is often given for."""
    worded = {slot.name for slot in slots if slot.type in ("text", "categorical")}
    labels: Counter[tuple[str, str]] = Counter()
    itself: Counter[str] = Counter()
    near: Counter[tuple[str, str]] = Counter()
    for chat in chats:
        words, firsts = [Words(message.text) for message in chat], {}
        for at, message in reversed(list(enumerate(chat))):
            for name, value in (message.state or {}).items():
                if name in worded and value != DONTCARE:
                    firsts[name, as_text(value)] = at
        labels.update(firsts.keys())
        itself.update({folded_label(label) for _, label in firsts})
        misses = {
            (_near_miss(words[: at + 1], label), folded_label(label))
            for (_, label), at in firsts.items()
        }
        near.update((said, key) for said, key in misses if said)
    meant = {said: key for (said, key), n in sorted(near.items(), key=_rising) if n >= _CHATS}
    aliases = defaultdict(list)
    for said, key in meant.items():
        if near[said, key] > itself[said]:
            aliases[key].append(said)
    spellings: Spellings = defaultdict(dict)
    for (name, label), _ in sorted(labels.items(), key=_rising):
        if itself[key := folded_label(label)] >= _CHATS:
            spellings[name] |= dict.fromkeys([key, *aliases[key]], label)
    return dict(spellings)


def _near_miss(words: Sequence[Words], label: str) -> str:
    """If the label was never said: what is most like it. Numbers are right or wrong."""
    key = folded_label(label)
    if any(map(str.isdigit, key)) or any(any(each.find(key)) for each in words):
        return ""
    runs = {run for each in words[-_LOOK_BACK:] for run in each.runs(len(label.split()) + 2)}
    return next(iter(get_close_matches(key, runs, 1, _LIKENESS)), "")


def _rising(pair: tuple[tuple[str, str], int]) -> tuple[int, tuple[str, str]]:
    return pair[1], pair[0]
