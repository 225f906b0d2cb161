"""Keeps dialogx's history in step with Rasa's trackers, through failures too."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from dialogx.components.events import first_new, transcript
from dialogx.components.notes import Notes
from dialogx.core.errors import DialogxError, UnavailableError
from dialogx.core.turns import Transcript

_PATIENCE_SECONDS = 1  # then the user gets Rasa's reply, and the write goes on behind
_RETRY_SECONDS = 2

log = logging.getLogger("dialogx")


class Recorder:
    """`store` is Rasa's. Whatever `record` missed is read from it again."""

    def __init__(self, store: Any, record: Callable[[str, Transcript], bool]) -> None:
        self._store, self._record = store, record
        self.notes: Notes | None = None  # set once the domain is known, if any slots are listed
        self._threads = ThreadPoolExecutor(4, "dialogx-record")
        self._behind: dict[str, Any] = {}  # conversation -> Rasa's sender id
        self._down = False  # while it is, no user waits for a write that would fail
        self._retrying: asyncio.Task[None] | None = None

    async def record(self, conversation: str, tracker: Any) -> None:
        """Store the tracker's new turns, and any before them that are missing. May raise."""
        events = list(tracker.events)
        if not (new := self._news(events)):
            return
        # A session's first turn follows nothing that this tracker knows of.
        if not (new.follows and await self._write(conversation, new)):
            await self._record_all(conversation, tracker.sender_id, events)

    async def record_or_retry(self, conversation: str, tracker: Any) -> None:
        """Like `record`, but it neither raises nor keeps the user waiting."""
        if self._down:
            if self._news(list(tracker.events)):
                self._fall_behind(conversation, tracker.sender_id)
            return

        def done(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                report("Turns were not stored, and will be tried again", error)
                self._down = isinstance(error, UnavailableError)
                self._fall_behind(conversation, tracker.sender_id)

        task = asyncio.create_task(self.record(conversation, tracker))
        task.add_done_callback(done)
        await asyncio.wait([task], timeout=_PATIENCE_SECONDS)

    async def _record_all(self, conversation: str, sender: Any, latest: Sequence[Any] = ()) -> None:
        whole = await self._store.retrieve_full_tracker(sender)
        saved, unsaved = self._read(list(whole.events) if whole else []), self._read(latest)
        await self._write(conversation, saved)
        more = unsaved.messages.keys() - saved.messages.keys() or unsaved.notes
        if more or unsaved.restarted != saved.restarted:
            await self._write(conversation, unsaved)

    def _read(self, events: Sequence[Any], start: int = 0) -> Transcript:
        notes = self.notes.of(events, start) if self.notes else []
        return replace(transcript(events, start), notes=notes)

    def _news(self, events: list[Any]) -> Transcript | None:
        new = self._read(events, first_new(events))
        return new if new.messages or new.rewound or new.restarted or new.notes else None

    async def _write(self, conversation: str, turns: Transcript) -> bool:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._record, conversation, turns)

    def _fall_behind(self, conversation: str, sender: Any) -> None:
        self._behind[conversation] = sender
        if self._retrying is None or self._retrying.done():
            self._retrying = asyncio.create_task(self._retry())

    async def _retry(self) -> None:
        while self._behind:
            conversation = next(iter(self._behind))
            sender = self._behind.pop(conversation)
            try:
                await self._record_all(conversation, sender)
            except UnavailableError:
                self._behind[conversation], self._down = sender, True
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            except Exception as error:  # its next message tries again
                report("The missed turns of one conversation were not stored", error)
            self._down = False
        log.info("No missed turns are waiting now.")


def report(what: str, error: BaseException) -> None:
    """A traceback only for what is not a plain error of ours."""
    log.error("%s: %s", what, error, exc_info=None if isinstance(error, DialogxError) else error)
