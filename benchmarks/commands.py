"""Every everyday command and route, on a small chat, a large one, and one ten times as large.

python -m benchmarks.commands LOCOMO
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from dialogx.core.manifest import bundle_folder
from dialogx.corpora import read_chats
from tests.servers import Dialogx

SIZES = 100, 1_000, 10_000  # turns
ASKED = "What did Caroline research?"
COMMANDS = [
    ["--help"],
    ["import", "chat.jsonl"],
    ["recall", ASKED],
    ["chat"],
    ["doctor"],
    *(
        ["audit", *each.split()]
        for each in ("list", "show me", "why", "scores", "report", "verify")
    ),
]
SAID = {"conversation": "me", "text": ASKED}
CHAT = {"model": "dialogx", "user": "me", "max_tokens": 16}
ROUTES: dict[str, Any] = {
    "/v1/turns": SAID,
    "/v1/recall": {"conversation": "me", "query": ASKED},
    "/v1/context": SAID,
    "/v1/messages": SAID | {"settings": {"min_tokens": 16, "max_tokens": 16}},
    "/v1/chat/completions": CHAT,
    "/v1/state": {"conversation": "me"},
    "/v1/slots": {"conversation": "me"},
    "/v1/forget": {"conversation": "me", "dry_run": True},
    **dict.fromkeys(f"/v1/audit/{each}" for each in ("replies", "replies/1", "scores")),
    **dict.fromkeys(["/v1/audit/conversations", "/v1/audit/turns?conversation=me"]),
    **dict.fromkeys(["/audit", "/audit/conversation?name=me", "/v1/models", "/ready", "/metrics"]),
}


def run(words: list[str], folder: Path, model: Path) -> str:
    """Seconds and peak memory of the whole process, once."""
    start, environment = time.perf_counter(), os.environ | {"DIALOGX_MODEL": str(model)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-m", "dialogx", *words]
    with subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes) as process:
        process.stdin.write(ASKED)
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    assert not status, words
    return f"{time.perf_counter() - start:.2f} s, {usage.ru_maxrss // 1024:,} MB"


def ask(server: Dialogx, route: str, body: Any) -> str:
    """The median of five, after one."""
    times = []
    for number in range(6):
        if "model" in (body or {}):  # the same message again would count as a retry
            body = body | {"messages": [{"role": "user", "content": f"{ASKED} ({number})"}]}
        start = time.perf_counter()
        server.request("POST" if body else "GET", route, json=body).raise_for_status()
        times.append(1000 * (time.perf_counter() - start))
    return f"{statistics.median(times[1:]):,.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    model, rows = bundle_folder(args.model).resolve(), defaultdict(list)
    said = [turn for chat in read_chats(args.data) for turn in chat.messages]
    for size in SIZES:
        turns = enumerate(islice(cycle(said), size))  # numbered, so that each must be encoded
        messages = [{"role": turn.role, "content": f"{turn.text} {n}"} for n, turn in turns]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "chat.jsonl").write_text(json.dumps({"id": "me", "messages": messages}))
            for words in COMMANDS:
                rows[" ".join(words[: 1 + (words[0] == "audit")])].append(run(words, folder, model))
            with Dialogx(folder / "dialogx.db", model) as server:
                for route, body in ROUTES.items():
                    rows[route.split("?")[0]].append(ask(server.ready(), route, body))
            rows["forget"].append(run(["forget", "-c", "me", "--yes"], folder, model))
    for name, cells in rows.items():
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
