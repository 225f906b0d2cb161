"""The roles, times and turn numbers in a CSV transcript's cells."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime

from dialogx.core.errors import DialogxError
from dialogx.core.times import parse_time
from dialogx.corpora.roles import ROLE_SPELLINGS

_YEAR_LAST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4})\b")
_MONTHS = 12


def read_role(cell: str) -> str:
    word = " ".join(unicodedata.normalize("NFKC", cell).lower().strip(".:[]").split())
    if role := ROLE_SPELLINGS.get(word):
        return role
    if word == "system":
        raise DialogxError(
            f"The role {cell!r} could be the assistant, or a notice that nobody said. Write "
            "'assistant' instead, or remove these rows."
        )
    raise DialogxError(
        f"{f'Unknown role {cell!r}' if cell else 'The role is missing'}. Write 'user' or "
        "'assistant' in a column 'role'; a person's name goes in a column 'name'."
    )


def day_comes_first(cells: Iterable[str]) -> bool | None:
    """What dates like 31/03/2024 show about the rest of their column. None if nothing, or both."""
    dates = [(int(m[1]), int(m[2])) for m in map(_YEAR_LAST.match, cells) if m]
    orders = {first > _MONTHS for first, second in dates if max(first, second) > _MONTHS}
    return orders.pop() if len(orders) == 1 else None


def read_time(cell: str, day_first: bool | None) -> datetime | None:
    if re.fullmatch(r"\d{9,13}([.,]\d+)?", cell):  # shorter numbers are no Unix times
        return parse_time(float(cell.replace(",", ".")))
    if day_first is not None and (date := _YEAR_LAST.match(cell)):
        day, month = (date[1], date[2]) if day_first else (date[2], date[1])
        cell = f"{date[3]}-{month:0>2}-{day:0>2}{cell[date.end() :]}"
    return parse_time(cell)


def read_turn(cell: str | None) -> float | None:
    """None for anything but a number: some files give each turn an opaque id."""
    return float(cell) if cell and re.fullmatch(r"\d+(\.\d+)?", cell) else None
