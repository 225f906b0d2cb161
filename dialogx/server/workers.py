"""Replies are written in a few threads. More wait in a queue of fixed length."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from fastapi import Request

from dialogx.agent.stream import Stream
from dialogx.core.errors import DialogxError
from dialogx.core.turns import Reply
from dialogx.server.responses import BusyError, error_json, status_of


class Workers:
    def __init__(self, threads: int, queue: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "dialogx-reply")
        self.places, self.taken = threads + queue, 0

    def close(self) -> None:
        self._threads.shutdown()

    async def reply(self, request: Request, begin: Callable[[], Stream]) -> Reply:
        return await self._start(request, begin, streaming=False).next()

    async def stream(
        self, request: Request, begin: Callable[[], Stream], render: Callable[[Any], str]
    ) -> AsyncIterator[str]:
        """`render` gets the context, each piece, and the Reply.

        A failure before the first of them is raised here, while it can still set the status.
        """
        job = self._start(request, begin, streaming=True)
        first = await job.next()

        async def events() -> AsyncIterator[str]:
            try:
                yield render(item := first)
                while not isinstance(item, Reply):
                    yield render(item := await job.next())
            except DialogxError as error:
                yield error_json(status_of(error), str(error))
            finally:
                job.abandon()

        return events()

    def _start(self, request: Request, begin: Callable[[], Stream], streaming: bool) -> "_Job":
        if self.taken >= self.places:
            raise BusyError(f"{self.taken} replies are under way or waiting. Try again shortly.")
        self.taken += 1
        return _Job(self._threads, request, begin, streaming, self._free)

    def _free(self) -> None:
        self.taken -= 1


class _Job:
    def __init__(
        self,
        threads: ThreadPoolExecutor,
        request: Request,
        begin: Callable[[], Stream],
        streaming: bool,
        free: Callable[[], None],
    ) -> None:
        self._loop, self._abandoned = asyncio.get_running_loop(), threading.Event()
        self._items: asyncio.Queue[Any] = asyncio.Queue()
        self._watching = asyncio.create_task(self._watch(request))
        self._future = threads.submit(self._work, begin, streaming)
        self._future.add_done_callback(lambda _: self._loop.call_soon_threadsafe(self._end, free))

    async def next(self) -> Any:
        try:
            item = await self._items.get()
        except asyncio.CancelledError:
            self.abandon()
            raise
        if isinstance(item, BaseException):
            raise item
        return item

    def abandon(self) -> None:
        self._abandoned.set()
        self._future.cancel()  # if it is still waiting

    async def _watch(self, request: Request) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        self.abandon()

    def _work(self, begin: Callable[[], Stream], streaming: bool) -> Reply | None:
        with closing(begin()) as stream:
            if streaming:
                self._loop.call_soon_threadsafe(self._items.put_nowait, stream.context)
            for piece in stream:
                if streaming:
                    self._loop.call_soon_threadsafe(self._items.put_nowait, piece)
                if self._abandoned.is_set():
                    if not streaming:
                        stream.discard()
                    break
            return stream.reply

    def _end(self, free: Callable[[], None]) -> None:
        """The place is free before the client hears, so that its next message finds room."""
        free()
        self._watching.cancel()
        done = not self._future.cancelled() and (self._future.exception() or self._future.result())
        self._items.put_nowait(done or DialogxError("The client went away."))
