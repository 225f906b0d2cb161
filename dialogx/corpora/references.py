"""Chats together with the texts that a generated message is scored against."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Chat
from dialogx.corpora.blame import blamed_on
from dialogx.corpora.files import files_in
from dialogx.corpora.formats import lower_keys
from dialogx.corpora.reader import checked_chat, read_chats, read_entries

References = dict[int, list[str]]
_AVSD_ENDING = "_multiref.json"


def read_references(
    source: str | Path, personas: bool = False
) -> Iterator[tuple[Chat, References]]:
    """Each chat, and the references of those messages that have any, by position from 1."""
    if str(source).endswith(f"AVSD{_AVSD_ENDING}"):
        yield from _avsd(Path(source))
        return
    for place, record, stem in read_entries(source):
        chat = checked_chat(place, record, stem, personas)
        with blamed_on(place):
            found = _references(lower_keys(record), chat) if isinstance(record, dict) else {}
        yield chat, found


def _references(record: dict[str, Any], chat: Chat) -> References:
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


def _avsd(path: Path) -> Iterator[tuple[Chat, References]]:
    """References only. Their dialogues are in the labelled test set, beside this file."""
    found: dict[str, References] = defaultdict(dict)
    for file in files_in(path):
        with file.text() as text:
            content = text.read()
        with blamed_on(file.name):
            document = json.loads(content)
            names = {image["id"]: image["name"] for image in document["images"]}
            for each in document["annotations"]:
                video, pair = names[each["image_id"]].rsplit("_", 1)  # pairs count from 0
                found[video].setdefault(2 * int(pair) + 2, []).append(each["caption"])
    for chat in read_chats(path.with_name(f"lbl_{path.name.removesuffix(_AVSD_ENDING)}.json")):
        yield chat, found[chat.id]
