"""The Agent: the one path that a message takes, whichever interface it came through."""

import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from dialogx.agent.answer import Answer, Clock, choose_context, logged_reply
from dialogx.agent.devices import choose_device
from dialogx.agent.encoder import CACHE_VERSION, Encoded, Encoder
from dialogx.agent.memories import Memories
from dialogx.agent.memory import Memory
from dialogx.agent.relevance import Relevance
from dialogx.agent.scoring import Scorer
from dialogx.agent.stream import Stream
from dialogx.agent.tracking.states import States
from dialogx.agent.tracking.tracker import Tracker
from dialogx.agent.writer import Writer
from dialogx.core.errors import DialogxError, NotFoundError
from dialogx.core.manifest import bundle_folder, read_manifest, verify_files
from dialogx.core.progress import progress
from dialogx.core.selection import best
from dialogx.core.settings import Settings, check_number
from dialogx.core.slots import Value, plain
from dialogx.core.turns import (
    Chat,
    Hit,
    Message,
    Reply,
    Turn,
    check_chat,
    check_conversation,
    check_key,
    check_message,
    check_text,
    numbered,
    one_import,
)
from dialogx.db.audit import Audit
from dialogx.db.caches import Cached, Caches
from dialogx.db.database import Database
from dialogx.db.erasure import erase
from dialogx.db.history import History
from dialogx.db.imports import store_chats
from dialogx.db.slots import Slots


class Agent:
    """Stores conversations, recalls their turns, and replies. Threads may share one.

    `db`, `model` and `device` default to DIALOGX_DB, DIALOGX_MODEL and DIALOGX_DEVICE. Other
    keywords are settings, which `reply`, `stream` and `recall` also take for one call.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] | Database | None = None,
        model: str | os.PathLike[str] | None = None,
        device: str | None = None,
        **settings: Any,
    ) -> None:
        self._folder = folder = bundle_folder(model).absolute()
        self.manifest = manifest = read_manifest(folder)
        self.settings = manifest.defaults.override(settings)
        verify_files(folder, manifest.files)
        asked = device or os.environ.get("DIALOGX_DEVICE") or "auto"
        self.device, self.device_reason = choose_device(asked, folder, manifest)
        self.encoder = Encoder(folder, manifest.encoder, self.device)
        self.relevance = Relevance(folder, manifest.relevance, self.device)
        self.scorer = Scorer(self.encoder, self.relevance)
        self.tracker = Tracker(folder, self.device) if manifest.has_tracker else None
        self._writer: Writer | None = None
        self._loading = threading.Lock()
        if self.device != "cpu":  # engines are built and graphs captured before any chat begins
            self.load_decoder()
        self.database = db if isinstance(db, Database) else Database(db)
        self._history = History(self.database)
        self.caches = Caches(self.database, f"{manifest.memory_fingerprint}.{CACHE_VERSION}")
        self._memories = Memories(self.caches, self.encoder, self.relevance)
        self._states = States(
            Slots(self.database), self.caches, self.scorer, self.settings.weights, self.tracker
        )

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

    def prepare(self, **settings: Any) -> None:
        """Load the decoder, and refuse now any settings that a reply would refuse."""
        self._writer_for(settings)

    def add(
        self,
        conversation: str,
        text: str,
        role: str = "user",
        name: str | None = None,
        key: str | None = None,
    ) -> int:
        """Store a turn without replying, and return its position. A `key` makes a retry safe."""
        check_conversation(conversation)
        message, key = check_message(Message(role=role, text=text, name=name)), check_key(key)
        position = self._history.append(conversation, message, self._encode(message)[1], key).turns
        if role == "user":
            self.track(conversation)
        return position

    def import_chats(self, chats: Iterable[Chat], show_progress: bool = False) -> dict[str, int]:
        """Store all of the chats or none, then index them. Returns each one's new turns."""
        added = store_chats(self.database, one_import(map(check_chat, chats)))
        stored = [self._history.find(name) for name in added]
        with progress("Indexing", sum(each.turns for each in stored), "turn", show_progress) as bar:
            self._memories.index(stored, bar.update)
        with progress("Tracking", len(added), "chat", show_progress and bool(self.tracker)) as bar:
            for name in added:
                self.track(name)
                bar.update()
        return added

    def recall(self, conversation: str, query: str, k: int = 5, **settings: Any) -> list[Hit]:
        """The k stored turns most relevant to `query`, best first. The query is not stored."""
        check_conversation(conversation)
        k, weights = check_number("k", k, int, 1, 10**9), self._settings(settings).weights
        asked = self.encoder.query(check_text(query, "query"))
        with self._memories.hold(conversation) as memory_of:
            stored = self._history.find(conversation)
            self._states.catch_up(stored, memory_of, stored.turns)
            scores = self.scorer.score(
                memory_of(stored, stored.turns), asked, asked.vector, weights
            )
        return [scores.hit(index) for index in best(scores.totals, k).tolist()]

    def context(self, conversation: str, text: str, **settings: Any) -> list[Hit]:
        """The turns that a reply to `text` would see, for a model of your own. Stores nothing."""
        check_conversation(conversation)
        message, chosen = check_message(Message(role="user", text=text)), self._settings(settings)
        asked, vector = self.scorer.query(text, chosen.weights), self._encode(message)[0].vector
        with self._memories.hold(conversation) as memory_of:
            try:
                stored = self._history.find(conversation)
                self._states.catch_up(stored, memory_of, stored.turns)
                memory, turns = memory_of(stored, stored.turns), stored.turns
            except NotFoundError:
                memory, turns = Memory(self.relevance), 0
            scores = self.scorer.score(memory, asked, vector, chosen.weights)
        turn = Turn(**vars(message), position=turns + 1)
        return list(choose_context(scores, turn, chosen).values())

    def reply(self, conversation: str, text: str, key: str | None = None, **settings: Any) -> Reply:
        """Store the message, answer it from the turns that matter, and log why.

        A retry with the same `key` stores nothing twice, and returns the same reply.
        """
        return self.stream(conversation, text, key, **settings).finish()

    def stream(
        self, conversation: str, text: str, key: str | None = None, **settings: Any
    ) -> Stream:
        """Like `reply`, piece by piece. The message is stored before this returns."""
        check_conversation(conversation)
        message, key = check_message(Message(role="user", text=text)), check_key(key)
        writer, chosen = self._writer_for(settings)
        clock = Clock()
        (encoded, cached), asked = self._encode(message), self.scorer.query(text, chosen.weights)
        clock.lap("encode")
        with self._memories.hold(conversation) as memory_of:
            stored = self._history.append(conversation, message, cached, key)
            clock.lap("store")
            self._states.catch_up(stored, memory_of, stored.turns - 1)
            if key and (answered := self._history.reply_to(stored, key)):
                return Stream.of(self._logged(answered, self._states.read(stored)))
            memory = memory_of(stored, stored.turns - 1)
            turn = Turn(**vars(message), position=stored.turns)
            scores = self.scorer.score(memory, asked, encoded.vector, chosen.weights)
            clock.lap("select")
            self._states.track(stored, memory, scores, turn)
            slots = self._states.read(stored)
            clock.lap("state")
        answer = Answer(writer, scores, turn, chosen, clock)

        def keep(text: str, ending: str) -> Reply:
            whole = ending != "interrupted"  # a retry should get more than the start of a reply
            vector = self._encode(Message(role="assistant", text=text))[1] if whole else None
            log = answer.log(self.manifest.fingerprint, self.scorer.arithmetic, ending)
            reply_id, position = self._history.append_reply(
                conversation, stored, text, vector, log, key if whole else None
            )
            if position is None:
                return self._logged(reply_id, slots)
            return Reply(
                id=reply_id,
                position=position,
                text=text,
                context=answer.prompt.context,
                ending=ending,
                state=plain(slots),
                slots=slots,
                timings_ms=clock.laps,
            )

        return Stream(answer.prompt.context, answer.write(keep, conversation))

    def complete(self, messages: Sequence[Message], **settings: Any) -> Stream:
        """Answer the last of `messages` from the others. Nothing is stored; the reply's id is 0."""
        if not messages or messages[-1].role != "user":
            raise DialogxError("The last message must be the user's. Add the one to answer.")
        turns = numbered(map(check_message, messages))
        writer, chosen = self._writer_for(settings)
        clock, encoded, memory = Clock(), self.encoder.turns(turns), Memory(self.relevance)
        if len(turns) > 1:
            memory.extend(turns[:-1], encoded[:-1])
        asked = self.scorer.query(turns[-1].text, chosen.weights)
        scores = self.scorer.score(memory, asked, encoded[-1].vector, chosen.weights)
        answer = Answer(writer, scores, turns[-1], chosen, clock)
        context, position = answer.prompt.context, len(turns) + 1

        def keep(text: str, ending: str) -> Reply:
            return Reply(id=0, position=position, text=text, context=context, ending=ending)

        return Stream(context, answer.write(keep))

    def length(self, conversation: str) -> int:
        """The latest position: 0 for a conversation that has not begun."""
        return self._history.length(conversation)

    def state(self, conversation: str) -> dict[str, Any]:
        """Slot name -> value, after the stored turns."""
        return plain(self.slots(conversation))

    def slots(self, conversation: str) -> dict[str, Value]:
        """The state, with each value's confidence and the turn that it came from."""
        self.track(conversation)
        return self._states.read(self._history.find(conversation))

    def track(self, conversation: str) -> None:
        """Have the tracker read now any turns that were stored without it."""
        if self.tracker:
            with self._memories.hold(check_conversation(conversation)) as memory_of:
                stored = self._history.find(conversation)
                self._states.catch_up(stored, memory_of, stored.turns)

    def forget(self, conversation: str) -> int:
        """Erase a conversation with its vectors and log. Returns the number of turns erased."""
        self._memories.drop(check_conversation(conversation))
        if self._writer:
            self._writer.forget(conversation)
        return erase(self.database, conversation).turns

    def _settings(self, given: dict[str, Any]) -> Settings:
        return self.settings.override(given) if given else self.settings

    def _encode(self, message: Message) -> tuple[Encoded, Cached]:
        (encoded,) = self.encoder.turns([message])
        return encoded, Cached(self.caches.fingerprint, encoded.to_bytes())

    def _writer_for(self, given: dict[str, Any]) -> tuple[Writer, Settings]:
        settings, writer = self._settings(given), self.load_decoder()
        writer.prompter.check(settings)
        return writer, settings

    def _logged(self, reply_id: int, slots: dict[str, Value]) -> Reply:
        return logged_reply(Audit(self.database).why(reply_id), slots)
