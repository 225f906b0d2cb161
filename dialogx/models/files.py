"""Files of trained weights."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dialogx.core.errors import DialogxError, first_line


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` if the block ends without an error."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_weights(path: Path, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    copies = {name: value.detach().cpu().clone().contiguous() for name, value in tensors.items()}
    with replacing(path) as partial:
        partial.write_bytes(save(copies, {"dialogx": json.dumps(about)}))


@contextmanager
def reading_weights(path: Path, fix: str) -> Iterator[tuple[dict[str, Tensor], Any]]:
    """Yield the tensors and what was saved about them. A misfit in the block blames the file."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            yield tensors, json.loads(file.metadata()["dialogx"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise DialogxError(
            f"{path} holds no {path.stem} weights ({first_line(error)}). {fix}"
        ) from error
