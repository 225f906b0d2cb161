"""Recognises a text file's layout by its contents, and splits it into records."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.corpora import formats, tables, trackers
from dialogx.corpora.blame import FORMATS, blamed_on
from dialogx.corpora.files import File

_LIST_START = re.compile(r"\s*\[\s*")
_LIST_NEXT = re.compile(r"\s*(,\s*|\]\s*\Z)")
_decoder = json.JSONDecoder()


def records_in(file: File) -> Iterator[tuple[str, Any]]:
    with file.text() as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        number, line = next(lines, (0, ""))
        if not line:
            raise DialogxError(f"{file.name} is empty. {FORMATS}")
        start, head = line.strip(), "\n" * (number - 1) + line
        if formats.END_OF_UTTERANCE in start and not start.startswith("{"):
            for at, each in chain([(number, line)], lines):
                yield f"{file.name}, line {at}", each
        elif start[0] not in "[{" or (start[0] == "[" and file.path.suffix in (".csv", ".tsv")):
            yield from tables.chats_in(file.name, file.path.stem, head + text.read())
        elif start[0] == "[" or start[-1] in "[{,":  # one JSON value, and not one a line
            yield from trackers.gathered(_document(file.name, head + text.read()))
        else:
            yield from trackers.gathered(_json_lines(file.name, chain([(number, line)], lines)))


def _json_lines(name: str, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[str, Any]]:
    for at, line in lines:
        place = f"{name}, line {at}"
        with blamed_on(place):
            records = formats.records_of(json.loads(line))
        for number, record in enumerate(records, 1):
            yield place + f", record {number}" * (len(records) > 1), record


def _document(name: str, text: str) -> Iterator[tuple[str, Any]]:
    with blamed_on(name):
        records = list(_items(text) if _LIST_START.match(text) else _values(text))
    line, counted = 1, 0
    for number, (offset, record) in enumerate(records, 1):
        line, counted = line + text.count("\n", counted, offset), offset
        yield f"{name}, line {line}, record {number}", record


def _items(text: str) -> Iterator[tuple[int, Any]]:
    """A list's items, each after its offset, which `json.loads` does not tell."""
    gap = _LIST_START.match(text)
    while gap and not text.startswith("]", gap.end()):
        item, end = _decoder.raw_decode(text, gap.end())
        yield gap.end(), item
        if (gap := _LIST_NEXT.match(text, end)) and gap[1].startswith("]"):
            return
    json.loads(text)  # the list is empty, or this says what is wrong with it


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """An object's records, each after the offset of its id."""
    offset = 0
    for record in formats.records_of(json.loads(text)):
        if isinstance(record, dict) and (key := record.get("id") or record.get("image_id")):
            offset = max(offset, text.find(json.dumps(key, ensure_ascii=False), offset))
        yield offset, record
