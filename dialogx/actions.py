"""Earlier turns for a Rasa custom action. Needs neither Rasa nor its SDK."""

import asyncio
from typing import Any

from dialogx.client import Client
from dialogx.core.errors import NotFoundError
from dialogx.core.rasa_names import conversation_of
from dialogx.core.turns import Hit


class Recall:
    """Give it the `db`, or the `server`, of the tracker store. The decoder is never loaded."""

    def __init__(
        self,
        db: str | None = None,
        model: str | None = None,
        server: str | None = None,
        server_token: str | None = None,
    ) -> None:
        self._source: Any
        if server:
            self._source = Client(server, server_token)
        else:
            from dialogx.agent.agent import Agent

            self._source = Agent(db, model)

    async def __call__(self, tracker: Any, query: str | None = None, k: int = 5) -> list[Hit]:
        """This sender's turns most relevant to `query`, or else to their latest message."""
        conversation = conversation_of(tracker.sender_id)
        query = query or tracker.latest_message.get("text")
        if not (conversation and query):
            return []
        try:
            return await asyncio.to_thread(self._source.recall, conversation, query, k)
        except NotFoundError:  # this is their first message
            return []
