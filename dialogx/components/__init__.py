"""The Rasa components. docs/rasa.md is the guide."""

from dialogx.components.nlg import DialogxNLG
from dialogx.components.policy import DialogxPolicy
from dialogx.components.tracker_store import DialogxTrackerStore

__all__ = ["DialogxNLG", "DialogxPolicy", "DialogxTrackerStore"]
