"""Putting a finished bundle in place, so that its path never holds half of one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dialogx.core.errors import DialogxError
from dialogx.core.manifest import DECODER, ENCODER, MANIFEST, RELEVANCE, TRACKER, ZOO_MANIFEST
from dialogx.core.zoo_manifest import READER, STEP

_GRAPHS = ("onnx", "onnx.data", "prefix.onnx", "prefix.onnx.data")
_SUFFIXES = (*_GRAPHS, "tokenizer.json", "schema.json", "centre.npy", "blank.npy", "drafts.npy")
_BUNDLE_FILES = {MANIFEST, ZOO_MANIFEST, READER, STEP} | {
    f"{p}.{s}" for p in (ENCODER, RELEVANCE, TRACKER, DECODER) for s in _SUFFIXES
}


def check_destination(out: Path) -> None:
    """Only an empty folder or an earlier bundle is ever replaced."""
    if out.exists() and not out.is_dir():
        raise DialogxError(f"{out} is a file. Give a folder for the bundle.")
    if out.resolve() == Path.cwd():
        raise DialogxError("A bundle needs a folder of its own. Give one, such as ./bundle.")
    names = {path.name for path in out.glob("*")}
    # A lone manifest.json belongs to some other program.
    if foreign := sorted(names if names == {MANIFEST} else names - _BUNDLE_FILES):
        raise DialogxError(
            f"{out} holds {foreign[0]}, which is no part of a bundle and would be lost. "
            "Move it, or give a new folder."
        )


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `out` if the block ends without an error."""
    out = out.resolve()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{out.name}.", dir=out.parent))
        new, old = scratch / "new", scratch / "old"
        try:
            new.mkdir()
            yield new
            for path in new.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            check_destination(out)
            if out.exists():
                out.rename(old)
            new.rename(out)
        finally:
            if old.exists() and not out.exists():
                old.rename(out)
            shutil.rmtree(scratch)
    except OSError as error:
        raise DialogxError(
            f"Cannot write the bundle to {out}: {error.strerror or error}. "
            "Make room or give another folder."
        ) from error
