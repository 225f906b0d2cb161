"""One record of each known format, as a Chat."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import xxhash

from dialogx.core.errors import DialogxError
from dialogx.core.times import parse_time
from dialogx.core.turns import ROLES, Chat, Message
from dialogx.corpora import datasets
from dialogx.corpora.blame import CompanionFileError
from dialogx.corpora.roles import ROLE_SPELLINGS

END_OF_UTTERANCE = "__eou__"


def records_of(document: Any) -> list[Any]:
    """The records of a file that is one JSON value."""
    if isinstance(document, list):
        return document
    if isinstance(document.get("dialogs"), list):  # AVSD
        return list(document["dialogs"])
    if document.keys() >= {"images", "annotations"}:
        raise CompanionFileError(
            "This holds AVSD's references, and no dialogues. Name lbl_test_set4DSTC7-AVSD.json."
        )
    if document and all(isinstance(each, dict) for each in document.values()):  # id -> record
        return [{"id": key, **value} for key, value in document.items()]
    return [document]


def to_chat(record: Any, source: str, personas: bool = False) -> Chat | None:
    """`source` begins the ids of chats that have none. None if the format is unknown."""
    if isinstance(record, Chat):
        return record
    if isinstance(record, str):
        is_dailydialog = END_OF_UTTERANCE in record
        return _alternating(source, record.split(END_OF_UTTERANCE)) if is_dailydialog else None
    record = lower_keys(record)
    if "messages" in record:
        return _native(record)
    if "conversation" in record:
        return _locomo(record)
    if "dialogue" in record and all(isinstance(turn, dict) for turn in record["dialogue"]):
        return _alternating(source, (turn["text"] for turn in record["dialogue"]))  # DailyDialog
    if "dialogue" in record:  # PersonaChat
        texts = (text for pair in record["dialogue"] for text in pair)
        chat = _alternating(source, (text for text in texts if text != "__SILENCE__"))
        if personas and record.get("persona"):
            chat.messages.insert(0, Message(role="assistant", text=" ".join(record["persona"])))
        return chat
    if "content" in record and isinstance(record["content"], list):  # Topical-Chat
        chat = _alternating(source, (turn["message"] for turn in record["content"]))
        return Chat(record["id"], chat.messages)
    if "log" in record:
        return datasets.multiwoz(record)
    if record.keys() >= {"dialogue_id", "turns"}:
        return datasets.sgd(record)
    if record.keys() >= {"image_id", "dialog"}:
        return datasets.avsd(record)
    return None


def locomo_turns(record: Any) -> list[tuple[Any, datetime | None]]:
    """A LoCoMo chat's turns in order, each with the time of its session."""
    chat = record["conversation"]
    numbers = sorted(int(key[8:]) for key in chat if re.fullmatch(r"session_\d+", key))
    times = {number: parse_time(chat.get(f"session_{number}_date_time")) for number in numbers}
    return [(turn, times[number]) for number in numbers for turn in chat[f"session_{number}"]]


def _native(record: Any) -> Chat:
    messages = []
    for number, raw in enumerate(map(lower_keys, record["messages"]), 1):
        role = str(raw["role"]).strip().lower()
        try:
            time = parse_time(raw.get("time"))
        except DialogxError as error:
            raise DialogxError(f"Message {number}: {error}") from error
        messages.append(
            Message(
                role=ROLE_SPELLINGS.get(role, role),
                text=raw["content"],
                name=raw.get("name") or None,
                time=time,
                state=raw.get("state"),
            )
        )
    chat_id = record["id"]
    return Chat(str(chat_id) if type(chat_id) is int else chat_id, messages)


def _locomo(record: Any) -> Chat:
    messages = [
        Message(
            role="user" if turn["speaker"] == record["conversation"]["speaker_a"] else "assistant",
            text=f"{turn['text']} {turn.get('blip_caption', '')}".strip(),
            name=turn["speaker"],
            time=time,
        )
        for turn, time in locomo_turns(record)
    ]
    return Chat(record["sample_id"], messages)


def _alternating(source: str, texts: Iterable[str]) -> Chat:
    """Named by its contents, so that two files never mix and a repeated import adds nothing."""
    kept = [text.strip() for text in texts if text.strip()]
    messages = [Message(role=ROLES[index % 2], text=text) for index, text in enumerate(kept)]
    return Chat(f"{source}-{xxhash.xxh3_64_hexdigest(ascii(kept).encode())}", messages)


def lower_keys(record: Any) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items()}
