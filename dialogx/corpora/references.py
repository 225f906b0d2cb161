"""Chats together with the texts that a generated message is scored against."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Chat
from dialogx.corpora.formats import lower_keys
from dialogx.corpora.reader import blamed_on, checked_chat, read_records


def read_references(source: str | Path) -> Iterator[tuple[Chat, dict[int, list[str]]]]:
    """Each chat, and the references of those messages that have any, by position from 1."""
    for place, record in read_records(Path(source)):
        chat = checked_chat(place, record, Path(source).stem)
        with blamed_on(place):
            found = _references(lower_keys(record), chat) if isinstance(record, dict) else {}
        yield chat, found


def _references(record: dict[str, Any], chat: Chat) -> dict[int, list[str]]:
    found = {}
    if "messages" in record:
        for at, raw in enumerate(map(lower_keys, record["messages"]), 1):
            if texts := _texts(raw, "references", at):
                found[at] = list(dict.fromkeys([chat.messages[at - 1].text, *texts]))
    elif "dialogue" in record:  # multireftest.json: `responses` answer their utterance
        for at, raw in enumerate(record["dialogue"][: len(chat.messages) - 1], 1):
            if isinstance(raw, dict) and (texts := _texts(raw, "responses", at)):
                found[at + 1] = texts
    return found


def _texts(raw: dict[str, Any], field: str, position: int) -> list[str]:
    texts = raw.get(field) or []
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise DialogxError(
            f'Message {position}: "{field}" must be a list of texts, like ["Yes.", "Sure."].'
        )
    return [text for text in texts if text.strip()]
