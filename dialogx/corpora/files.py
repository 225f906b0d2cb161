"""The text files in a file, a folder or an archive. Nothing is unpacked to disk."""

import gzip
import io
import logging
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TextIO

from dialogx.core.errors import DialogxError, first_line

MAX_CHARS, _CHUNK = 500_000_000, 1 << 20
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt")
# What data sets come with. Whole names only, so that no file of a user's is lost by accident.
_COMPANIONS = re.compile(
    r"((data)?licen[cs]e|readme|notice|copying)(\.\w+)?|(schema|ontology)[_\d.]*\.json"
    r"|dialogues_(act|emotion|topic)(_[a-z]+)?\.txt|(val|test)listfile\.\w+"
    r"|((dialog|dialogue|system)_acts|(attraction|bus|hospital|hotel|police|restaurant|taxi|train)"
    r"_db)\.json",
    re.IGNORECASE,
)
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(EOFError, NotImplementedError),
)
_LEFT_OUT = "%s was left out. If it holds chats, name it by itself."

log = logging.getLogger("dialogx")


class File(NamedTuple):
    """`open_bytes` works until the next file is asked for."""

    name: str  # as errors give it
    open_bytes: Callable[[], Any]
    named: bool  # by the user, as opposed to found in a folder or an archive

    @property
    def path(self) -> Path:
        return Path(self.name.removesuffix(".gz"))

    @contextmanager
    def data(self) -> Iterator[Any]:
        with _explained(self.name), self.open_bytes() as raw:
            yield gzip.open(raw) if self.name.endswith(".gz") else raw  # noqa: SIM115

    @contextmanager
    def text(self) -> Iterator["Text"]:
        with self.data() as data, io.TextIOWrapper(data, encoding="utf-8-sig") as text:
            yield Text(self.name, text)


class Text:
    """A file that gives no more than MAX_CHARS at once, however well it was compressed."""

    def __init__(self, name: str, text: TextIO) -> None:
        self._name, self._text = name, text

    def __iter__(self) -> Iterator[str]:
        return iter(partial(self._gather, by_line=True), "")

    def read(self) -> str:
        """All that is left."""
        return self._gather(by_line=False)

    def _gather(self, by_line: bool) -> str:
        pieces, size = [], 0
        while piece := (self._text.readline if by_line else self._text.read)(_CHUNK):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_CHARS:
                raise DialogxError(
                    f"{self._name} has over {MAX_CHARS:,} characters in one piece. Split it into "
                    "several files, or write chats as JSON Lines, which may be of any length."
                )
            if by_line and piece.endswith("\n"):
                break
        return "".join(pieces)


def one_file(path: Path) -> File:
    return File(str(path), partial(path.open, "rb"), named=True)


def files_in(path: Path) -> Iterator[File]:
    """`path` may go on into an archive: `sgd.tar.gz/train`."""
    with _explained(str(path)):
        archive = next((p for p in (path, *path.parents) if _is_archive(p)), None)
        if archive:
            yield from _in_archive(archive, PurePosixPath(*path.relative_to(archive).parts))
        elif path.is_dir():
            yield from _in_folder(path)
        else:
            yield one_file(path)


def shown(source: str | Path) -> str:
    """A source as it may be printed: a URL, even a mistyped one, loses its password."""
    return re.sub(r"(:/*[^:/]*:).*@|(password=)[^&]*", _masked, str(source))


def _masked(match: re.Match[str]) -> str:
    return f"{match[1]}***@" if match[1] else f"{match[2]}***"


def _is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ARCHIVES) and path.is_file()


def _in_folder(folder: Path) -> Iterator[File]:
    """Archives count only where there is nothing else: beside files, they are often copies."""
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if not path.is_dir() and not _is_beside_data(path.relative_to(folder).parts)
    ]
    has_text = any(_is_text(path.name) for path in found)
    for path in found:
        if _is_text(path.name):
            yield File(str(path), partial(path.open, "rb"), named=False)
        elif _is_archive(path) and not has_text:
            yield from files_in(path)
        else:
            log.warning(_LEFT_OUT, path)


def _in_archive(archive: Path, inside: PurePosixPath) -> Iterator[File]:
    tops: set[str] = set()
    found = False
    for name, open_bytes in _members(archive):
        member = PurePosixPath(name.lstrip("/"))
        tops.update(member.parts[:1])
        found |= member.is_relative_to(inside)
        if member == inside:
            yield File(str(archive / member), open_bytes, named=True)
        elif member.is_relative_to(inside) and not _is_beside_data(member.parts):
            if _is_text(member.name):
                yield File(str(archive / member), open_bytes, named=False)
            else:
                log.warning(_LEFT_OUT, archive / member)
    if inside.parts and not found:
        raise DialogxError(
            f"{archive} has no {str(inside)!r}. Name one of: {', '.join(sorted(tops)[:10])}."
        )


def _members(archive: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in sorted(zipped.infolist(), key=lambda entry: entry.filename.split("/")):
                if entry.flag_bits & 1:
                    raise DialogxError(f"{archive} is encrypted. Unpack it, and name the folder.")
                if not entry.is_dir():
                    yield entry.filename, partial(zipped.open, entry)
    else:
        with tarfile.open(archive) as tar:  # unsorted: each step back would decompress it anew
            yield from ((m.name, partial(tar.extractfile, m)) for m in tar if m.isfile())
            while tar.fileobj.read(1 << 20):  # the checksum is at the very end
                pass


def _is_text(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _is_beside_data(parts: tuple[str, ...]) -> bool:
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
    return is_hidden or bool(_COMPANIONS.fullmatch(parts[-1]))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise DialogxError(
            f"Cannot unpack {name}: {first_line(error).rstrip(':')}. Fetch or pack it again."
        ) from error
    except OSError as error:
        cause = error.strerror or first_line(error)
        raise DialogxError(f"Cannot read {shown(name)}: {cause}. Check the path.") from None
    except UnicodeDecodeError as error:
        raise DialogxError(
            f'{name} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: "CSV UTF-8").'
        ) from error
