"""Each contender in a process of its own, so that its memory and its threads are its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

THREADS = len(os.sched_getaffinity(0))


class Entry(NamedTuple):
    kind: str  # "module:Class", in this package
    arguments: tuple[Any, ...]
    python: str = sys.executable


class Worker:
    _last: object = None

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def call(self, method: str, *arguments: Any) -> Any:
        if Worker._last is not self:
            time.sleep(0.2)  # the last contender's threads stop spinning
        Worker._last = self
        print(json.dumps([method, arguments], default=str), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            sys.exit(f"{self._process.args[-1]} failed in {method}.")
        return json.loads(answer)

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


@contextmanager
def started(entries: Mapping[str, Entry]) -> Iterator[dict[str, Worker]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        workers = {}
        for name, (kind, arguments, python) in entries.items():
            command = [python, "-m", __name__, f"{__package__}.{kind}"]
            workers[name] = Worker(stack.enter_context(subprocess.Popen(command, **pipes)))
            workers[name].call("__init__", *arguments)
        yield workers


def _serve(kind: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    contender = object.__new__(resolve_name(kind))
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(contender, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
