"""Opens a dialogue file, recognises its format by its contents, and checks every record."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from dialogx.core.errors import DialogxError, first_line
from dialogx.core.turns import Chat, check_chat
from dialogx.corpora import formats

_FORMATS = (
    'dialogx reads JSON Lines with one {"id": ..., "messages": [{"role": ..., "content": ...}]} a '
    "line, DailyDialog, LoCoMo, Topical-Chat and PersonaChat."
)


def read_chats(path: Path) -> Iterator[Chat]:
    return (checked_chat(place, record, path.stem) for place, record in read_records(path))


def checked_chat(place: str, record: Any, source: str) -> Chat:
    with blamed_on(place):
        chat = formats.to_chat(record, source)
        if chat is None:
            raise DialogxError(f"This is not a chat. {_FORMATS}")
        return check_chat(chat)


def read_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record of the file, after the words that locate it in an error."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
            number, line = next(lines, (0, ""))
            if not line:
                raise DialogxError(f"{path} is empty. {_FORMATS}")
            if _opens_document(line):
                yield from _document(path, "\n" * (number - 1) + line + file.read())
                return
            is_json = line.lstrip().startswith("{")
            for at, text in chain([(number, line)], lines):
                place = f"{path}, line {at}"
                with blamed_on(place):
                    records = formats.records_of(json.loads(text)) if is_json else [text]
                yield from ((place, record) for record in records)
    except OSError as error:
        raise DialogxError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise DialogxError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Report whatever goes wrong with a record together with where it stands."""
    try:
        yield
    except DialogxError as error:
        raise DialogxError(f"{place}: {error}") from error
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, " if error.doc.strip().count("\n") else ""
        raise DialogxError(
            f"{place}: Not valid JSON at {where}column {error.colno} ({error.msg}). Correct it."
        ) from error
    except KeyError as error:
        raise DialogxError(f"{place}: The field {error} is missing. {_FORMATS}") from error
    except (TypeError, AttributeError, ValueError, RecursionError) as error:
        raise DialogxError(
            f"{place}: The record has another shape ({first_line(error)}). {_FORMATS}"
        ) from error


def _opens_document(line: str) -> bool:
    """Whether the file is one JSON value, as opposed to one record a line."""
    line = line.strip()
    return line == "{" or (line.startswith("[") and formats.END_OF_UTTERANCE not in line)


def _document(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    with blamed_on(str(path)):
        records = formats.records_of(json.loads(text))
    if not records:
        raise DialogxError(f"{path} holds no chats. {_FORMATS}")
    for number, record in enumerate(records, 1):
        yield f"{path}, record {number}", record
