"""Replies that were written elsewhere: in files of lines, or in a table of people's ratings."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dialogx.core.errors import DialogxError
from dialogx.corpora.blame import blamed_on
from dialogx.corpora.columns import Header, first_rows, plain
from dialogx.corpora.files import one_file
from dialogx.corpora.formats import END_OF_UTTERANCE
from dialogx.corpora.tables import rows_under

# Ours, and then the names in the ratings of Gupta et al. 2019.
_COLUMNS = {
    "context": ("context",),
    "reply": ("reply", "response"),
    "reference": ("reference", "prevgt"),
    "rating": ("rating", "humanaveragerating"),
}


class Written(NamedTuple):
    reply: str
    references: list[str]
    history: list[str]  # empty if unknown
    rating: float = math.nan


def read_lines(replies: Path, references: Sequence[Path], contexts: Path | None) -> list[Written]:
    """Line n of each file belongs to the same reply. A line that is blank in all is skipped."""
    paths = [replies, *references, *filter(None, [contexts])]
    files = [_lines(path) for path in paths]
    filled = [len("\n".join(lines).rstrip().splitlines()) for lines in files]
    count = max(filled)  # blank lines after that are no replies
    for path, lines in zip(paths, files, strict=True):
        if len(lines) < count:
            raise DialogxError(
                f"{path} has {len(lines):,} lines and {paths[filled.index(count)]} has {count:,}. "
                "Each file needs one line for each reply, in the same order."
            )
    found = []
    for number, (reply, *rest) in enumerate(zip(*files, strict=False), 1):
        history = _turns(rest.pop()) if contexts else []
        if reply or history or any(rest):
            if not any(rest) or (contexts and not history):
                blank = contexts if any(rest) else references[0]
                raise DialogxError(f"{blank}, line {number} is blank. Give this reply its line.")
            found.append(Written(reply, list(filter(None, rest)), history))
    if not found:
        raise DialogxError(f"{replies} holds no replies. Give one a line.")
    return found


def read_ratings(path: Path) -> list[Written]:
    file, found = one_file(path), []
    with file.text() as text:
        lines = io.StringIO(text.read()).readlines()
    header = _header(file.name, lines)
    for line, cells in rows_under(file.name, lines, header):
        row = {field: cells[at] for field, at in header.columns.items()}
        with blamed_on(f"{file.name}, line {line}"):
            if not (history := _turns(row["context"])) or not row["reference"]:
                raise DialogxError("The context or the reference is blank. Fill it in.")
            found.append(Written(row["reply"], [row["reference"]], history, _number(row["rating"])))
    if len({each.rating for each in found}) < 2:
        raise DialogxError(f"{path} needs at least two different ratings to correlate with.")
    return found


def _lines(path: Path) -> list[str]:
    with one_file(path).text() as text:
        return [" ".join(line.split()) for line in text]


def _turns(context: str) -> list[str]:
    turns = context.replace("||||", END_OF_UTTERANCE).split(END_OF_UTTERANCE)
    return list(filter(None, map(str.strip, turns)))


def _number(cell: str) -> float:
    try:
        if math.isfinite(number := float(cell.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise DialogxError(f"The rating {cell!r} is not a number. Give one, or remove the row.")


def _header(name: str, lines: list[str]) -> Header:
    for number, delimiter, titles in first_rows(lines):
        places = {plain(title): at for at, title in enumerate(titles)}
        columns = {f: places[n] for f, names in _COLUMNS.items() for n in names if n in places}
        if len(columns) == len(_COLUMNS):
            return Header(number, delimiter, titles, columns)
    raise DialogxError(f"{name} needs a header with the columns {', '.join(_COLUMNS)}.")
