"""CSV transcripts, one message a row, as chats."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Chat, Message, check_conversation, check_message
from dialogx.corpora.blame import blamed_on
from dialogx.corpora.cells import day_comes_first, read_role, read_time, read_turn
from dialogx.corpora.columns import Header, find_header, plain

_EMPATHETIC = ["Dialog_ID", "Type", "Actor", "Text"]
_EMPATHETIC_ROLES = {"speaker": "user", "listener": "assistant"}
_ANY_LENGTH = 2**31 - 1  # the csv module stops below our own limit, whose error is clearer


class _Row(NamedTuple):
    line: int
    turn: float | None
    message: Message


def chats_in(name: str, stem: str, text: str) -> Iterator[tuple[str, Chat]]:
    """A file without a column for the conversation is one chat, named `stem`."""
    csv.field_size_limit(_ANY_LENGTH)
    lines = io.StringIO(text).readlines()
    header = find_header(name, lines)
    rows = dict(rows_under(name, lines, header))
    if header.titles == _EMPATHETIC:  # a "situation" is what the speaker was asked to talk about
        rows = {
            line: [chat, kind, _EMPATHETIC_ROLES.get(actor, actor), said]
            for line, (chat, kind, actor, said) in rows.items()
            if kind != "situation"
        }
    with blamed_on(f"{name}, line {header.line}"):
        _check_grouping(header, list(rows.values()))
    fields = {
        line: {field: cells[at] for field, at in header.columns.items()}
        for line, cells in rows.items()
    }
    day_first = day_comes_first(map(_when, fields.values()))
    chats = defaultdict(list)
    for line, row in fields.items():
        with blamed_on(f"{name}, line {line}"):
            chat_id = check_conversation(row.get("conversation", stem))
            message = Message(
                role=read_role(row["role"]),
                text=row["text"],
                name=row.get("name") or None,
                time=read_time(_when(row), day_first),
            )
            chats[chat_id].append(_Row(line, read_turn(row.get("turn")), check_message(message)))
    for chat_id, own in chats.items():
        yield f"{name}, line {own[0].line}", Chat(chat_id, [r.message for r in _ordered(name, own)])


def rows_under(name: str, lines: list[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Each row after the line on which it starts, with one cell for each title."""
    body, width, start = lines[header.line :], len(header.titles), header.line + 1
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            if any(cells[width:]):
                raise DialogxError(
                    f"{name}, line {start}: The row has more cells than the header's {width}. Put "
                    f"double quotes around a text that contains {header.delimiter!r}."
                )
            # Files that were joined repeat their header.
            if any(cells) and [cells[0].lstrip("\ufeff"), *cells[1:width]] != header.titles:
                yield start, cells[:width]
            start = header.line + reader.line_num + 1
    except csv.Error as error:
        raise DialogxError(
            f"{name}, line {start}: Not valid CSV ({error}). Put double quotes around the whole "
            'text, and write each one inside it as "".'
        ) from error


def _check_grouping(header: Header, rows: list[list[str]]) -> None:
    """Refuse to merge people's chats, or to split one, on a guess."""
    grouped_by = header.columns.get("conversation")
    for at, title in enumerate(header.titles):
        distinct = len({cells[at] for cells in rows})
        if at == grouped_by and plain(title) == "id" and 1 < distinct == len(rows):
            raise DialogxError(
                f"Each row has another {title!r}, so it could name messages or conversations. "
                "Rename it to 'message_id' or 'conversation_id'."
            )
        is_id = at not in header.columns.values() and re.search("(id|ref|number)$", plain(title))
        if grouped_by is None and is_id and 1 < distinct < len(rows):
            raise DialogxError(
                f"No column names the conversation, though {title!r} might. Rename that column to "
                "'conversation_id', or remove it if the file is one chat."
            )


def _when(row: dict[str, str]) -> str:
    date, time = row.get("date", ""), row.get("time", "")
    return f"{date} {time}".strip() if not time or re.match(r"\d\d?:\d\d", time) else time


def _ordered(name: str, rows: list[_Row]) -> list[_Row]:
    """By turn number, or else as in the file, which may have the newest first."""
    turns: list[Any] = [row.turn for row in rows]
    if None not in turns and (turns == sorted(turns) or len(set(turns)) == len(turns)):
        return sorted(rows, key=lambda row: row.turn or 0)
    numbered = [(row.line, row.turn) for row in rows if row.turn is not None]
    timed = [(row.line, row.message.time) for row in rows if row.message.time]
    marks: list[tuple[int, Any]] = [*(numbered or timed)]
    back = [(a[0], b[0]) for a, b in pairwise(marks) if b[1] < a[1]]
    if not back:
        return rows
    if len(marks) == len(rows) and all(b[1] <= a[1] for a, b in pairwise(marks)):
        return rows[::-1]
    raise DialogxError(
        f"{name}, line {back[0][1]}: By its {'turn' if numbered else 'time'}, this message comes "
        f"before the one on line {back[0][0]}. Sort the rows, oldest first, or number each "
        "conversation's messages in a column 'turn'."
    )
