"""A chat assistant that keeps every turn in SQL and replies from the turns that matter."""

import os
from typing import TYPE_CHECKING, Any

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Hit, Reply, Turn

if TYPE_CHECKING:
    from dialogx.agent.agent import Agent

# Recent releases of ONNX Runtime report to their maker unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Agent", "DialogxError", "Hit", "Reply", "Turn"]


def __getattr__(name: str) -> Any:
    # Agent brings ONNX Runtime, which `dialogx --help` and the audit commands do without.
    if name == "Agent":
        from dialogx.agent.agent import Agent

        return Agent
    raise AttributeError(f"module 'dialogx' has no attribute {name!r}")
