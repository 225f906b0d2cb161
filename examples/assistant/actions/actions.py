"""A custom action that reads earlier turns. Start it with `rasa run actions`."""

from typing import Any

from rasa_sdk import Action, Tracker
from rasa_sdk.executor import CollectingDispatcher

from dialogx.actions import Recall

recall = Recall()  # give it the same `db` or `server` as the tracker store


class SearchHistory(Action):
    def name(self) -> str:
        return "action_search_history"

    async def run(
        self, dispatcher: CollectingDispatcher, tracker: Tracker, domain: Any
    ) -> list[dict[str, Any]]:
        topic = tracker.latest_message["text"].rpartition(" for ")[2]
        hits = await recall(tracker, topic, k=3)
        lines = [f"Turn {hit.position}: {hit.excerpt}" for hit in hits]
        dispatcher.utter_message(text="\n".join(lines) or "We have not talked before.")
        return []
