"""Keeps dialogx's history in step with Rasa's trackers, through failures too."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dialogx.components.events import first_new, transcript
from dialogx.core.errors import DialogxError, UnavailableError
from dialogx.core.turns import Transcript

_PATIENCE_SECONDS = 1  # then the user gets Rasa's reply, and the write goes on behind
_RETRY_SECONDS = 2

log = logging.getLogger("dialogx")


class Recorder:
    """`store` is Rasa's. Whatever `record` missed is read from it again."""

    def __init__(self, store: Any, record: Callable[[str, Transcript], bool]) -> None:
        self._store, self._record = store, record
        self._threads = ThreadPoolExecutor(4, "dialogx-record")
        self._behind: dict[str, Any] = {}  # conversation -> Rasa's sender id
        self._retrying: asyncio.Task[None] | None = None

    async def record(self, conversation: str, tracker: Any) -> None:
        """Store the tracker's new turns, and any before them that are missing. May raise."""
        events = list(tracker.events)
        new = transcript(events, first_new(events))
        if not (new.messages or new.rewound or new.restarted):
            return
        # A session's first turn follows nothing that this tracker knows of.
        if not (new.follows and await self._write(conversation, new)):
            await self._record_all(conversation, tracker.sender_id, events)

    async def record_or_retry(self, conversation: str, tracker: Any) -> None:
        """Like `record`, but it neither raises nor keeps the user waiting."""
        if self._behind:  # the database is down, or only just back
            events = list(tracker.events)
            if transcript(events, first_new(events)) != transcript(events, len(events)):
                self._behind[conversation] = [tracker.sender_id]
            return

        def done(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                report("Turns were not stored, and will be tried again", error)
                self._behind[conversation] = [tracker.sender_id]
                if self._retrying is None or self._retrying.done():
                    self._retrying = asyncio.create_task(self._retry())

        task = asyncio.create_task(self.record(conversation, tracker))
        task.add_done_callback(done)
        await asyncio.wait([task], timeout=_PATIENCE_SECONDS)

    async def _record_all(self, conversation: str, sender: Any, latest: Sequence[Any] = ()) -> None:
        whole = await self._store.retrieve_full_tracker(sender)
        saved, unsaved = transcript(list(whole.events) if whole else []), transcript(latest)
        await self._write(conversation, saved)
        if unsaved.messages.keys() - saved.messages.keys() or unsaved.restarted != saved.restarted:
            await self._write(conversation, unsaved)

    async def _write(self, conversation: str, turns: Transcript) -> bool:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._record, conversation, turns)

    async def _retry(self) -> None:
        while self._behind:
            await asyncio.sleep(_RETRY_SECONDS)
            for conversation, entry in list(self._behind.items()):
                try:
                    await self._record_all(conversation, *entry)
                except UnavailableError as error:
                    log.debug("Still unavailable: %s", error)
                    break
                except Exception as error:  # its next message tries again
                    report("The missed turns of one conversation were not stored", error)
                if self._behind[conversation] is entry:  # or it has spoken again meanwhile
                    del self._behind[conversation]
        log.info("The turns that were missed are now stored.")


def report(what: str, error: BaseException) -> None:
    """A traceback only for what is not a plain error of ours."""
    log.error("%s: %s", what, error, exc_info=None if isinstance(error, DialogxError) else error)
