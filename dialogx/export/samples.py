"""Model-written dialogues: one half calibrates a bundle and the other half checks it."""

from pathlib import Path

from dialogx.core.turns import Chat
from dialogx.corpora import read_chats

CALIBRATION, CHECK = slice(0, None, 2), slice(1, None, 2)


def sample_chats(half: slice) -> list[Chat]:
    return list(read_chats(Path(__file__).with_name("dialogues.jsonl")))[half]


def sample_texts(half: slice) -> list[str]:
    return [message.text for chat in sample_chats(half) for message in chat.messages]
