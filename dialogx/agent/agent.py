"""The Agent: the one path that a message takes, whichever interface it came through."""

import os
import threading
import time
from collections.abc import Generator, Iterable
from dataclasses import asdict
from typing import Any

import numpy as np

from dialogx.agent.encoder import CACHE_VERSION, Encoded, Encoder
from dialogx.agent.memories import Memories
from dialogx.agent.relevance import Relevance
from dialogx.agent.runtime import choose_device
from dialogx.agent.scoring import Scores, score
from dialogx.agent.stream import Stream
from dialogx.agent.writer import Writer
from dialogx.core.errors import NotFoundError
from dialogx.core.manifest import RELEVANCE, bundle_folder, read_manifest, verify_files
from dialogx.core.progress import progress
from dialogx.core.prompt import Prompt
from dialogx.core.selection import best, select
from dialogx.core.settings import Settings, check_number
from dialogx.core.turns import (
    Chat,
    Hit,
    Message,
    Reply,
    Turn,
    check_chat,
    check_conversation,
    check_message,
    check_text,
)
from dialogx.db.caches import Cached, Caches
from dialogx.db.database import Database
from dialogx.db.history import Conversation, History, ReplyLog

LOGGED_CANDIDATES = 64  # beyond this, the best and the selected: the log grows linearly


class Agent:
    """Stores conversations, recalls their turns, and replies. Threads may share one.

    `db`, `model` and `device` default to DIALOGX_DB, DIALOGX_MODEL and DIALOGX_DEVICE. Other
    keywords are settings, which `reply`, `stream` and `recall` also take for one call.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | None = None,
        model: str | os.PathLike[str] | None = None,
        device: str | None = None,
        **settings: Any,
    ) -> None:
        self._folder = folder = bundle_folder(model).absolute()
        self.manifest = manifest = read_manifest(folder)
        self.settings = manifest.defaults.override(settings)
        verify_files(folder, manifest)
        asked = device or os.environ.get("DIALOGX_DEVICE") or "auto"
        self.device, self.device_reason = choose_device(asked, folder / f"{RELEVANCE}.onnx")
        self._encoder = Encoder(folder, manifest.encoder, self.device)
        relevance = Relevance(folder, manifest.relevance, self.device)
        self._writer: Writer | None = None
        self._loading = threading.Lock()
        self.database = Database(db)
        self._history = History(self.database)
        self._caches = Caches(self.database, f"{manifest.memory_fingerprint}.{CACHE_VERSION}")
        self._memories = Memories(self._caches, self._encoder, relevance)

    def __enter__(self) -> "Agent":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._writer = None
        self.database.close()

    def load_decoder(self) -> Writer:
        """Load the decoder now. Otherwise the first reply does: storing and recall need none."""
        with self._loading:
            self._writer = self._writer or Writer(self._folder, self.manifest, self.device)
            return self._writer

    def add(self, conversation: str, text: str, role: str = "user", name: str | None = None) -> int:
        """Store a turn without replying, and return its position."""
        check_conversation(conversation)
        message = check_message(Message(role=role, text=text, name=name))
        return self._history.append(conversation, message, self._encode(message)[1]).turns

    def import_chats(self, chats: Iterable[Chat], show_progress: bool = False) -> dict[str, int]:
        """Store all of the chats or none, then index them. Returns each one's new turns."""
        added = self._history.import_chats(list(map(check_chat, chats)))
        stored = [self._history.find(name) for name in added]
        with progress("Indexing", sum(each.turns for each in stored), "turn", show_progress) as bar:
            for conversation in stored:
                self._memories.index(conversation, bar.update)
        return added

    def recall(self, conversation: str, query: str, k: int = 5, **settings: Any) -> list[Hit]:
        """The k stored turns most relevant to `query`, best first. The query is not stored."""
        check_conversation(conversation)
        k, weights = check_number("k", k, int, 1, 10**9), self._settings(settings).weights
        asked = self._encoder.query(check_text(query, "query"))
        with self._memories.hold(conversation) as memory_of:
            stored = self._history.find(conversation)
            scores = score(memory_of(stored, stored.turns), asked, asked.vector, weights)
        return [scores.hit(index) for index in best(scores.totals, k).tolist()]

    def reply(self, conversation: str, text: str, **settings: Any) -> Reply:
        """Store the message, answer it from the turns that matter, and log why."""
        return self.stream(conversation, text, **settings).finish()

    def stream(self, conversation: str, text: str, **settings: Any) -> Stream:
        """Like `reply`, piece by piece. The message is stored before this returns."""
        check_conversation(conversation)
        message, chosen = check_message(Message(role="user", text=text)), self._settings(settings)
        writer = self.load_decoder()
        writer.check(chosen)
        clock = _Clock()
        (encoded, cached), asked = self._encode(message), self._encoder.query(text)
        clock.lap("encode")
        with self._memories.hold(conversation) as memory_of:
            stored = self._history.append(conversation, message, cached)
            clock.lap("store")
            memory = memory_of(stored, stored.turns - 1)
            scores, latest = score(memory, asked, encoded.vector, chosen.weights), memory.turns[-4:]
        selected = select(scores.totals, chosen.top_k, chosen.last_m)
        context = [scores.hit(index, reason) for index, reason in selected.items()]
        unscored: dict[str, Any] = {"score": 0.0, "parts": {}, "excerpt": text, "reason": "message"}
        context.append(Hit(**vars(message) | unscored, position=stored.turns))
        prompt = writer.prompt(context, chosen)
        clock.lap("select")
        pieces = self._answer(conversation, stored, scores, prompt, chosen, latest, clock)
        return Stream(prompt.context, pieces)

    def length(self, conversation: str) -> int:
        """The number of stored turns: 0 for a conversation that has not begun."""
        try:
            return self._history.find(conversation).turns
        except NotFoundError:
            return 0

    def state(self, conversation: str) -> dict[str, Any]:
        """Slot name -> value, as the latest turn that was stored with a state gives it."""
        return self._history.state(self._history.find(conversation))

    def forget(self, conversation: str) -> int:
        """Erase a conversation with its vectors and log. Returns the number of turns erased."""
        self._memories.drop(check_conversation(conversation))
        return self._history.forget(conversation)

    def _settings(self, given: dict[str, Any]) -> Settings:
        return self.settings.override(given) if given else self.settings

    def _encode(self, message: Message) -> tuple[Encoded, Cached]:
        (encoded,) = self._encoder.turns([message])
        return encoded, Cached(self._caches.fingerprint, encoded.to_bytes())

    def _answer(
        self,
        name: str,
        stored: Conversation,
        scores: Scores,
        prompt: Prompt,
        settings: Settings,
        latest: list[Turn],
        clock: "_Clock",
    ) -> Generator[str, None, Reply]:
        def keep(text: str, ending: str, vector: Cached | None) -> tuple[int, int]:
            log = ReplyLog(
                message_position=stored.turns,
                model=self.manifest.fingerprint,
                ending=ending,
                settings=asdict(settings),
                timings_ms=clock.laps,
                prompt=prompt.text,
                scores=_log_rows(scores, prompt.context),
            )
            return self._history.append_reply(name, stored, text, vector, log)

        pieces, text = self.load_decoder().write(prompt, settings, latest), ""
        try:
            while True:
                piece = next(pieces)
                clock.lap("decode" if text else "first_piece")
                text += piece
                yield piece
        except StopIteration as end:
            clock.lap("decode")
            ending = end.value
        except (GeneratorExit, KeyboardInterrupt):
            if text:  # the user has read this much
                keep(text, "interrupted", None)
            raise
        reply_id, position = keep(
            text, ending, self._encode(Message(role="assistant", text=text))[1]
        )
        return Reply(
            id=reply_id,
            position=position,
            text=text,
            context=prompt.context,
            state=self._history.state(stored),
            timings_ms=clock.laps,
        )


class _Clock:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.laps[name] = round(self.laps.get(name, 0) + 1000 * (self._last - last), 2)


def _log_rows(scores: Scores, context: list[Hit]) -> list[dict[str, Any]]:
    reasons = {hit.position - 1: hit.reason for hit in context[:-1]}
    logged = np.union1d(best(scores.totals, LOGGED_CANDIDATES), list(reasons)).astype(int)
    return [
        {
            "position": index + 1,
            "selected": reasons.get(index),
            "score": float(scores.totals[index]),
        }
        | scores.parts(index)
        for index in logged.tolist()
    ]
