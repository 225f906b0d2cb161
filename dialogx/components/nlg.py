"""The NLG: writes dialogx's replies off the event loop, and leaves every other response alone."""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from rasa.core.nlg import NaturalLanguageGenerator, TemplatedNaturalLanguageGenerator
from rasa.utils.endpoints import EndpointConfig

from dialogx.client import Client
from dialogx.components.events import METADATA, as_turn
from dialogx.components.forms import Filler
from dialogx.components.recorder import report
from dialogx.components.startup import Startup, stopping_rasa
from dialogx.core.errors import DialogxError
from dialogx.core.rasa_names import RESPONSE, TRACKER_STORE, conversation_of
from dialogx.core.settings import Settings
from dialogx.core.turns import Message, Reply, reply_key

_REPLIES_AT_ONCE = 8
_NICENESS = 10
_PAUSE_SECONDS = 0.02  # at most, so that a busy server still finishes its replies


class DialogxNLG(TemplatedNaturalLanguageGenerator):
    """A subclass of the templated NLG, since only that is told the responses of a new model."""

    def __init__(self, endpoint_config: Any, domain: Any) -> None:
        super().__init__(domain.responses)
        options = dict(endpoint_config.kwargs)
        own = options.pop("nlg", None)
        self._other = own and NaturalLanguageGenerator.create(EndpointConfig(**own), domain)
        self._fallbacks = [options.pop("fallback_response", None), "utter_default", RESPONSE]
        self._threads = ThreadPoolExecutor(_REPLIES_AT_ONCE, "dialogx-reply", _give_way)
        store, Startup.store = Startup.store, None
        with stopping_rasa():
            if store is None:
                raise DialogxError(
                    f"The tracker_store in endpoints.yml is not {TRACKER_STORE}. Correct its "
                    "type, or run `dialogx init`."
                )
            if endpoint_config.url:
                raise DialogxError(
                    "nlg in endpoints.yml has a url. Put your own NLG server under a second "
                    "`nlg:` inside it, or a dialogx server in `server` under tracker_store."
                )
            # In one of our threads, so that ONNX Runtime's inherit its priority.
            self._agent = self._threads.submit(_open, store.history, options).result()
        self._settings, self._recorder, store.has_nlg = options, store.recorder, True
        self.filler = store.filling.names and Filler(store.filling, store.recorder, self._agent)
        if getattr(self._agent, "tracker", None):  # so that a form finds the state ready
            behind = ThreadPoolExecutor(1, "dialogx-track", _give_way)
            store.on_save = partial(behind.submit, self._agent.track)

    async def generate(
        self, utter_action: str, tracker: Any, output_channel: str, **kwargs: Any
    ) -> dict[str, Any] | None:
        if utter_action == RESPONSE:
            try:
                return await self._answer(tracker)
            except Exception as error:  # Rasa would send the user nothing at all
                report("No reply was generated, so the fallback text is sent", error)
            utter_action = next(name for name in self._fallbacks if name in self.responses)
        elif self._other:
            if isinstance(self._other, TemplatedNaturalLanguageGenerator):
                self._other.responses = self.responses
            return await self._other.generate(utter_action, tracker, output_channel, **kwargs)
        return await super().generate(utter_action, tracker, output_channel, **kwargs)

    async def _answer(self, tracker: Any) -> dict[str, Any]:
        if not (turn := as_turn(tracker.latest_message)):
            raise DialogxError(f"{RESPONSE} needs a user's message to answer, and there is none.")
        key, message = turn
        if conversation := conversation_of(tracker.sender_id):
            await self._recorder.record(conversation, tracker)
        loop = asyncio.get_running_loop()
        work = partial(self._reply, loop, conversation, message.text, key)
        reply = await loop.run_in_executor(self._threads, work)
        recalled = [
            {"position": hit.position, "role": hit.role, "text": hit.excerpt, "score": hit.score}
            for hit in reply.context
            if hit.reason == "relevant"
        ]
        about = {"reply_id": reply.id or None, "recalled": recalled, "key": reply_key(key)}
        return {"text": reply.text, METADATA: about}

    def _reply(
        self, loop: asyncio.AbstractEventLoop, conversation: str | None, text: str, key: str
    ) -> Reply:
        if conversation:
            stream = self._agent.stream(conversation, text, key, **self._settings)
        else:
            stream = self._agent.complete([Message(role="user", text=text)], **self._settings)
        for _ in stream:  # between pieces, let Rasa finish what it is doing for another user
            idle = threading.Event()
            loop.call_soon_threadsafe(idle.set)
            idle.wait(_PAUSE_SECONDS)
        return stream.finish()


def _open(history: Any, options: dict[str, Any]) -> Any:
    """An Agent or a Client. What stays in `options` is settings."""
    if isinstance(history, Client):
        Settings().override(options)  # refuses `model` and `device` too: the server has its own
        return history
    from dialogx.agent.agent import Agent

    agent = Agent(history, options.pop("model", None), options.pop("device", None), **options)
    agent.prepare()
    return agent


def _give_way() -> None:
    """Rule-based replies come first. Only on Linux has a thread a priority of its own."""
    if sys.platform == "linux":
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)
