"""Messages, stored turns and replies, and the limits on them."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.slots import Note, Value

ROLES = ("user", "assistant")
MAX_TEXT_CHARS = 200_000
MAX_NAME_CHARS = 255
MAX_DEPTH = 32  # of the lists and objects in a state
MAX_IMPORT_TURNS, MAX_IMPORT_CHARS = 10_000_000, 2_000_000_000  # an import is held in memory
TOO_DEEP = f"Lists and objects are nested more than {MAX_DEPTH} deep. Flatten them."


@dataclass(frozen=True, kw_only=True)
class Message:
    """What someone said. `time` is in UTC; `state` is the whole dialogue state after it."""

    role: str
    text: str
    name: str | None = None
    time: datetime | None = None
    state: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Turn(Message):
    """A stored message. Positions count up from 1 in each conversation and are never reused."""

    position: int


@dataclass(frozen=True, kw_only=True)
class Hit(Turn):
    """A turn and its relevance: `score` is the sum of `parts`.

    `excerpt` is the text, or the passages of a long text that matter. `reason` says why a reply
    used the turn: it was "relevant" (top-k), "recent" (last-m) or the "message" being answered.
    """

    score: float
    parts: dict[str, float]
    excerpt: str
    reason: str = "relevant"


@dataclass(frozen=True, kw_only=True)
class Reply:
    """The assistant's turn. `id` names it in the audit log; `context` is in time order."""

    id: int
    position: int
    text: str
    context: list[Hit]
    ending: str = "stop"  # or "sentence", "length", "untold", "interrupted"
    state: dict[str, Any] = field(default_factory=dict)
    slots: dict[str, Value] = field(default_factory=dict)  # the same, with sources and confidences
    timings_ms: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Chat:
    """A whole conversation, as read from a file."""

    id: str
    messages: list[Message]


@dataclass(frozen=True)
class Transcript:
    """Turns as another system holds them, each under a key that stays the same."""

    messages: dict[str, Message]
    follows: str | None = None  # the key of the turn before these
    rewound: list[str] = field(default_factory=list)
    restarted: datetime | None = None  # nothing said up to then is to be recalled
    notes: list[Note] = field(default_factory=list)


def numbered(messages: Iterable[Message]) -> list[Turn]:
    return [Turn(**vars(message), position=at) for at, message in enumerate(messages, 1)]


def to_json(value: Any) -> str:
    """With turns and replies as objects, and times in ISO 8601."""
    return json.dumps(
        value, default=lambda v: v.isoformat() if isinstance(v, datetime) else asdict(v)
    )


def hit_from_json(raw: Any) -> Hit:
    return Hit(**raw | {"time": raw["time"] and datetime.fromisoformat(raw["time"])})


def reply_key(key: str) -> str:
    """The key of the reply to the message that has `key`."""
    return f"{key}/reply"


def check_text(value: object, what: str = "message", limit: int = MAX_TEXT_CHARS) -> str:
    """Return `value` if it is text that can be stored whole."""
    if not isinstance(value, str):
        raise DialogxError(f"The {what} must be a string, not {type(value).__name__}.")
    if len(value) > limit:
        raise DialogxError(
            f"The {what} has {len(value):,} characters and the limit is {limit:,}. Shorten it."
        )
    if not value.strip():
        raise DialogxError(f"The {what} is empty or blank. Give it some text.")
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise DialogxError(
            f"The {what} is not valid Unicode at character {error.start + 1}. Send it as UTF-8."
        ) from None
    return value


def check_conversation(value: object) -> str:
    return check_text(value, "conversation id", MAX_NAME_CHARS)


def check_key(value: object) -> str | None:
    return None if value is None else check_text(value, "request key", MAX_NAME_CHARS)


def check_message(message: Message) -> Message:
    check_text(message.text)
    if message.role not in ROLES:
        raise DialogxError(f"Unknown role {message.role!r}. Use 'user' or 'assistant'.")
    if message.name is not None:
        check_text(message.name, "speaker's name", MAX_NAME_CHARS)
    if message.state is not None and not isinstance(message.state, dict):
        raise DialogxError('A state must map slot names to values, like {"day": "sunday"}.')
    level: list[Any] = [message.state] if message.state else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [one for each in inside for one in each if isinstance(one, dict | list)]
    if level:
        raise DialogxError(TOO_DEEP)
    return message


def check_note(note: Note) -> Note:
    """A value that JSON cannot hold counts as none."""
    check_text(note.slot, "name of a slot", MAX_NAME_CHARS)
    try:
        json.dumps(note.value, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError):
        return note._replace(value=None)
    return note


def check_chat(chat: Chat) -> Chat:
    check_conversation(chat.id)
    if not chat.messages:
        raise DialogxError("This chat has no messages. Remove it.")
    for number, message in enumerate(chat.messages, 1):
        try:
            check_message(message)
        except DialogxError as error:
            raise DialogxError(f"Message {number}: {error}") from None
    return chat


def one_import(chats: Iterable[Chat]) -> list[Chat]:
    """The chats, if they are few enough to store at once."""
    found, turns, characters = [], 0, 0
    for chat in chats:
        found.append(chat)
        turns += len(chat.messages)
        characters += sum(len(message.text) for message in chat.messages)
        if turns > MAX_IMPORT_TURNS or characters > MAX_IMPORT_CHARS:
            raise DialogxError(
                f"One import takes {MAX_IMPORT_TURNS:,} turns and {MAX_IMPORT_CHARS:,} characters, "
                "so nothing was stored. Import these chats in several parts."
            )
    return found
