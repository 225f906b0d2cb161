"""Chatting with a zoo model. Turns are stored like any others, but none is scored or logged."""

import os
from dataclasses import replace
from typing import Any

from dialogx.agent.answer import unscored
from dialogx.agent.stream import Stream
from dialogx.agent.zoo import GREEDY, Zoo
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import bundle_folder
from dialogx.core.turns import Message, Reply, check_conversation, check_message
from dialogx.db.caches import Caches
from dialogx.db.database import Database
from dialogx.db.history import History

_SETTINGS = ("beams", "min_tokens", "max_tokens", "temperature", "seed", "no_repeat")


class ZooAgent:
    device_reason = "a zoo model uses a GPU only when asked"

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        model: str | os.PathLike[str] | None = None,
        device: str = "auto",
        **settings: Any,
    ) -> None:
        if others := [name for name in settings if name not in _SETTINGS]:
            raise DialogxError(f"A zoo model has no {others[0]}. It takes {', '.join(_SETTINGS)}.")
        self._settings, self._zoo = GREEDY.override(settings), Zoo(bundle_folder(model), device)
        self.device, self.database = self._zoo.device, Database(db)
        self._history, self._turns = History(self.database), Caches(self.database, "")

    def __enter__(self) -> "ZooAgent":
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def length(self, conversation: str) -> int:
        return self._history.length(conversation)

    def reply(self, conversation: str, text: str) -> Reply:
        message = check_message(Message(role="user", text=text))
        stored = self._history.append(check_conversation(conversation), message, None)
        first = stored.turns - self._zoo.manifest.size.turns + 1
        turns = [turn for turn, _ in self._turns.read(stored.id, first, stored.turns)]
        words = self._zoo.write([turn.text for turn in turns[:-1]] + [text], self._settings)
        said = Message(role="assistant", text=self._zoo.vocabulary.decode(words))
        recent = [replace(unscored(turn), reason="recent") for turn in turns[:-1]]
        return Reply(
            id=0,
            position=self._history.append(conversation, said, None).turns,
            text=said.text,
            context=[*recent, *map(unscored, turns[-1:])],
            ending="length" if len(words) == self._settings.max_tokens else "stop",
        )

    def stream(self, conversation: str, text: str) -> Stream:
        return Stream.of(self.reply(conversation, text))
