"""Reads any source of dialogues, and checks every record. docs/formats.md lists the formats."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Chat, check_chat
from dialogx.corpora import databases, formats
from dialogx.corpora.blame import FORMATS, CompanionFileError, blamed_on
from dialogx.corpora.files import files_in, shown
from dialogx.corpora.records import records_in

__all__ = ["blamed_on", "checked_chat", "read_chats", "read_entries"]


def read_chats(source: str | Path, personas: bool = False) -> Iterator[Chat]:
    """From a file, a folder, an archive or a part of one, a SQLite file or a database URL.

    With `personas`, the assistant's persona is the first turn of a PersonaChat dialogue.
    """
    return (checked_chat(*entry, personas) for entry in read_entries(source))


def checked_chat(place: str, record: Any, source: str, personas: bool = False) -> Chat:
    with blamed_on(place):
        chat = formats.to_chat(record, source, personas)
        if chat is None:
            raise DialogxError(f"This is not a chat. {FORMATS}")
        return check_chat(chat)


def read_entries(source: str | Path) -> Iterator[tuple[str, Any, str]]:
    """The arguments of `checked_chat`, for each record."""
    if not str(source).strip():
        raise DialogxError("The source is blank. Name a file, a folder or a database.")
    found = False
    for entry in _entries(source):
        found = True
        yield entry
    if not found:
        raise DialogxError(f"{shown(source)} holds no chats. {FORMATS}")


def _entries(source: str | Path) -> Iterator[tuple[str, Any, str]]:
    if databases.is_database(source):
        yield from ((place, chat, "") for place, chat in databases.chats_in(source))
        return
    for file in files_in(Path(source)):
        try:
            yield from ((place, record, file.path.stem) for place, record in records_in(file))
        except CompanionFileError:
            if file.named:
                raise
