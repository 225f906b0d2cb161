"""Finds a CSV transcript's header, and what each column means."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass

from dialogx.core.errors import DialogxError
from dialogx.corpora.blame import FORMATS, CompanionFileError, blamed_on

_HEADER_WITHIN = 30  # lines
_CHAT = "(conversation|conv|convo|chat|dialog|dialogue|session|thread|ticket|transcript)"
_WHO = "(speaker|sender|author|actor|participant|from|who)"
# For each field, the names that it goes by. A later pattern counts if no earlier one matches.
_NAMES = {
    "conversation": (f"{_CHAT}id", f"{_CHAT}(no|number|key|uuid)?", "id"),
    "role": (f"(message|{_WHO})?role", f"({_WHO}|user)type", _WHO),
    "text": ("(message)?(text|content|body)|utterance", "message|msg"),
    "name": (f"(display|user|{_WHO})?name", _WHO),
    "time": ("(message)?(timestamp|datetime)(utc)?|(created|sent)(at|on)?", "time(utc)?"),
    "date": ("date",),
    "turn": ("(turn|utterance|message)(no|number|index|idx)|turn(id)?|position|seq(uence)?",),
}


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    titles: list[str]
    columns: dict[str, int]  # field -> index


def plain(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())


def first_rows(lines: list[str]) -> list[tuple[int, str, list[str]]]:
    """Each line that could be a header, read with each separator: its number, that, its cells."""
    rows = []
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t":
            with suppress(csv.Error):
                titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                rows.append((number, delimiter, [title.strip() for title in titles]))
    return rows


def find_header(name: str, lines: list[str]) -> Header:
    """The first line that names a role and a text. Lines above it are taken for a title."""
    rows = first_rows(lines)
    for number, delimiter, titles in rows:
        if _matches("role", titles) and _matches("text", titles):
            while not titles[-1]:
                titles.pop()
            with blamed_on(f"{name}, line {number}"):
                return Header(number, delimiter, titles, _columns(titles))
    for number, _, titles in rows:
        if "human_average_rating" in titles:
            raise CompanionFileError(
                f"{name} holds people's ratings of single replies, and no dialogues. For "
                "DailyDialog's, name multireftest.json or dialogues_test.txt."
            )
        for has, lacks in (("role", "text"), ("text", "role")):
            if len(titles) > 1 and _matches(has, titles):
                raise DialogxError(
                    f"{name}, line {number}: The header has no column for each message's {lacks}. "
                    f"Add one, or rename it to {lacks!r}."
                )
    first = next((number for number, line in enumerate(lines, 1) if line.strip()), 1)
    raise DialogxError(f"{name}, line {first}: This is not a chat, nor a CSV header. {FORMATS}")


def _columns(titles: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for field in _NAMES:
        found = _matches(
            field, ["" if at in columns.values() else t for at, t in enumerate(titles)]
        )
        if len(found) > 1:
            one, other = (titles[at] for at in found[:2])
            raise DialogxError(
                f"Both {one!r} and {other!r} could be the column for the {field}. Rename or "
                "remove one of them."
            )
        if found:
            columns[field] = found[0]
    return columns


def _matches(field: str, titles: list[str]) -> list[int]:
    for pattern in _NAMES[field]:
        if found := [at for at, title in enumerate(titles) if re.fullmatch(pattern, plain(title))]:
            return found
    return []
