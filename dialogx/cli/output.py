"""Printing. Stored text is never trusted with the terminal."""

import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import typer

from dialogx.core.escapes import harmless
from dialogx.core.turns import to_json


def one_line(text: str, width: int | None = None) -> str:
    line = " ".join(text.split())
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def say(text: str = "", end: str = "\n", colour: str | None = None) -> None:
    text = harmless(text)
    print(
        typer.style(text, colour) if colour and sys.stdout.isatty() else text, end=end, flush=True
    )


def note(text: str) -> None:
    """To standard error, which leaves standard output to results."""
    print(harmless(text), file=sys.stderr, flush=True)


def aside(text: str) -> None:
    typer.secho(harmless(text), dim=True)


def say_json(value: Any) -> None:
    print(to_json(value), flush=True)


def say_json_array(values: Iterable[Any]) -> None:
    """Without holding them all; nothing is printed if the first cannot be had."""
    opening = "["
    for value in values:
        print(opening + to_json(value), end="")
        opening = ",\n"
    print("[]" if opening == "[" else "]")


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Numbers go to the right. On a terminal, the last column is cut to fit."""
    given = list(rows)
    cells = [list(header), *([_cell(value) for value in row] for row in given)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)][:-1]
    numeric = [isinstance(value, int | float) for value in (given[0] if given else header)]
    room = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), 40)
    for *first, last in cells:
        columns = zip(first, widths, numeric, strict=False)
        padded = [
            cell.rjust(width) if right else cell.ljust(width) for cell, width, right in columns
        ]
        say("  ".join([*padded, one_line(last, room if sys.stdout.isatty() else None)]))


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return (
        f"{round(value, 2) + 0:.2f}" if isinstance(value, float) else harmless(one_line(str(value)))
    )
