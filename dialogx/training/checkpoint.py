"""A run's state on disk, replaced in one move so that a kill leaves the last one whole."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import xxhash

from dialogx.core.errors import DialogxError, first_line
from dialogx.models.files import replacing

_SECONDS = 60  # between saves, or longer if saving would take more than this share of the time:
_SHARE = 0.02


class Checkpoint:
    def __init__(self, path: Path, identity: str, model: torch.nn.Module) -> None:
        self._path, self._identity, self._model = path, identity, model
        self._due = time.monotonic() + _SECONDS

    def load(self, optimiser: Any) -> dict[str, Any]:
        """Restore the model and `optimiser`, and give what else was saved."""
        if not (run := read_saved(self._path)):
            return {}
        if run["identity"] != self._identity:
            raise DialogxError(
                f"{self._path.parent} holds a run on other data, models or settings. Repeat that "
                "command, or choose another --out."
            )
        self._model.load_state_dict(run.pop("model"))
        optimiser.load_state_dict(run.pop("optimiser"))
        return run

    def is_stale(self) -> bool:
        return time.monotonic() > self._due

    def save(self, optimiser: Any, **rest: Any) -> None:
        start = time.monotonic()
        state = {"model": self._model.state_dict(), "optimiser": optimiser.state_dict()}
        with replacing(self._path) as partial, partial.open("wb") as file:
            try:
                torch.save({"identity": self._identity, **state, **rest}, file)
            except RuntimeError as error:  # how torch reports a full disk
                raise error.__context__ or error from None
        self._due = start + max(_SECONDS, (time.monotonic() - start) / _SHARE)


def read_saved(path: Path) -> dict[str, Any]:
    """What `torch.save` wrote there, if anything."""
    try:
        return torch.load(path, map_location="cpu") if path.exists() else {}
    except Exception as error:  # unpickling may raise anything
        raise DialogxError(
            f"{path} is damaged ({first_line(error)}). Delete it, and run the command again."
        ) from error


def run_file(out: Path, task: str) -> Path:
    return out / f"{task}.run.pt"


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        yield
    except (OSError, sqlite3.Error) as error:
        raise DialogxError(
            f"Cannot write to {out}: {first_line(error)}. Make room or give another --out folder; "
            "the same command goes on from the last checkpoint."
        ) from error


def digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii(values).encode())
