"""Real chat turns. Design choices were made on `dev`, and `test` is for reporting."""

from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dialogx.core.turns import Chat
from dialogx.corpora import read_chats
from dialogx.corpora.questions import read_questions

_DAILY = {"dev": "validation/dialogues_validation.txt", "test": "test/dialogues_test.txt"}
_LOCOMO = {"dev": slice(5), "test": slice(5, 10)}
_HISTORY = 300  # turns


class Talk(NamedTuple):
    kind: str
    history: list[tuple[str, str]]  # role and text
    messages: list[str]


class Inputs:
    def __init__(self, data: Path, split: str) -> None:
        self._data = data
        self.short = list(read_chats(data / "dailydialog" / _DAILY[split]))
        self.long = list(read_questions(data / "locomo/locomo10.json"))[_LOCOMO[split]]

    def openings(self, count: int, skip: int = 0) -> list[list[str]]:
        """The first three messages of new chats."""
        said = (_said(chat, 0)[:3] for chat in self.short[::7])
        return list(islice((each for each in said if len(each) == 3), skip, skip + count))

    def talks(self, count: int) -> list[Talk]:
        """Of each kind, `count` chats of three messages."""
        talks = []
        for opening, (chat, questions) in zip(self.openings(count), self.long, strict=False):
            history = [(turn.role, turn.text) for turn in chat.messages[:_HISTORY]]
            asked = [each.text for each in questions if max(each.evidence) <= _HISTORY]
            talks += [
                Talk("a new chat", [], opening),
                Talk(f"after {_HISTORY} turns", history, _said(chat, _HISTORY)[:3]),
                Talk("a question on those", history, asked[::5][:3]),
            ]
        return talks

    def turns(self, count: int) -> list[str]:
        """Distinct ones, half of them short and half long."""
        sources = self.short, [chat for chat, _ in self.long]
        texts = [dict.fromkeys(t.text for chat in each for t in chat.messages) for each in sources]
        return [text for pair in islice(zip(*texts, strict=False), count // 2) for text in pair]

    def endless(self, count: int) -> Chat:
        """One chat of many strung together."""
        chats = read_chats(self._data / "multiwoz21/train.jsonl")
        return Chat(str(count), list(islice((t for chat in chats for t in chat.messages), count)))


def _said(chat: Chat, start: int) -> list[str]:
    return [turn.text for turn in chat.messages[start:] if turn.role == "user"]
