"""The tables. docs/storage.md describes them; `migrations/` creates them."""

import re
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa

from dialogx.core.settings import PARTS
from dialogx.core.turns import Turn

REVISION = "0002"  # the newest migration
VERSION_TABLE = "dialogx_version"


class AnyText(sa.TypeDecorator[str]):
    """Text with NUL in it, which PostgreSQL refuses and SQLite's functions stop at.

    U+FFFF, which Unicode reserves for such use, escapes NUL and itself.
    """

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value and value.replace("\uffff", "\uffff\uffff").replace("\0", "\uffff0")

    def process_result_value(self, value: str | None, dialect: Any) -> str | None:
        if value is None or "\uffff" not in value:
            return value
        return re.sub("\uffff(.)", lambda match: "\0" if match[1] == "0" else match[1], value)


class UtcTime(sa.TypeDecorator[datetime]):
    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(timezone.utc).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=timezone.utc)


_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
metadata = sa.MetaData()


def _conversation(**options: Any) -> sa.Column[int]:
    key = sa.ForeignKey("dialogx_conversations.id", ondelete="CASCADE")
    return sa.Column("conversation_id", _Id, key, nullable=False, **options)


conversations = sa.Table(
    "dialogx_conversations",
    metadata,
    sa.Column("id", _Id, primary_key=True),
    sa.Column("name", AnyText, nullable=False, unique=True),
    sa.Column("turns", sa.Integer, nullable=False),  # updating it locks the conversation
    sa.Column("created", UtcTime, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),  # rises when turns are hidden or erased
    sa.Column("pruned_at", sa.Integer, nullable=False),  # `turns` when old ones were last erased
    sqlite_autoincrement=True,  # an erased conversation's id is never given out again
)

turns = sa.Table(
    "dialogx_turns",
    metadata,
    _conversation(primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("name", AnyText),
    sa.Column("time", UtcTime, nullable=False),
    sa.Column("text", AnyText, nullable=False),
    sa.Column("state", sa.JSON(none_as_null=True)),
    sa.Column("checksum", sa.Text, nullable=False),
    sa.Column("key", AnyText),  # whoever stores a turn under a key can safely do so again
    sa.Column("hidden", sa.Text),  # why it is no longer recalled: "rewound" or "restart"
    sa.Column("hidden_at", sa.Integer),  # the conversation's `turns` at that moment
)
sa.Index(
    "dialogx_turns_by_key",
    turns.c.conversation_id,
    turns.c.key,
    unique=True,
    sqlite_where=turns.c.key.isnot(None),
    postgresql_where=turns.c.key.isnot(None),
)
sa.Index(
    "dialogx_turns_with_state",
    turns.c.conversation_id,
    turns.c.position,
    sqlite_where=turns.c.state.isnot(None),
    postgresql_where=turns.c.state.isnot(None),
)

# The next two tables are caches: anything in them can be rebuilt from the text.
vectors = sa.Table(
    "dialogx_vectors",
    metadata,
    _conversation(primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

gru_states = sa.Table(
    "dialogx_gru_states",
    metadata,
    _conversation(primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

replies = sa.Table(
    "dialogx_replies",
    metadata,
    sa.Column("id", _Id, primary_key=True),
    _conversation(),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("message_position", sa.Integer, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("arithmetic", sa.Text, nullable=False),  # equal where the encoder rounds alike
    sa.Column("ending", sa.Text, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("timings_ms", sa.JSON, nullable=False),
    sa.Column("reach", sa.Integer, nullable=False),  # from the message to the oldest turn used
    sa.Column("prompt", AnyText),  # null once a turn in it has been erased
    sa.UniqueConstraint("conversation_id", "position"),
    sqlite_autoincrement=True,
)

scores = sa.Table(
    "dialogx_scores",
    metadata,
    sa.Column(
        "reply_id", _Id, sa.ForeignKey("dialogx_replies.id", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("selected", sa.Text),  # "relevant", "recent" or null
    sa.Column("score", sa.Float, nullable=False),
    *(sa.Column(part, sa.Float, nullable=False) for part in PARTS),
    sqlite_with_rowid=False,
)

# A row for each change of a slot. A null value empties it.
slots = sa.Table(
    "dialogx_slots",
    metadata,
    _conversation(primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),  # "tracker", "entity" or "spent"
    sa.Column("slot", AnyText, primary_key=True),
    sa.Column("value", sa.JSON(none_as_null=True)),
    sa.Column("confidence", sa.Float),
    sa.Column("since", sa.Integer, nullable=False),
    sa.Column("source", sa.Integer),
    sa.Column("origin", sa.Text),
    sa.Column(
        "latest", sa.Integer, nullable=False
    ),  # 1 for the last of a kind and slot that counts
    sa.Index("dialogx_slots_latest", "conversation_id", "latest", "kind", "slot", "position"),
)

tracked = sa.Table(
    "dialogx_tracked",
    metadata,
    _conversation(primary_key=True, autoincrement=False),
    sa.Column("position", sa.Integer, nullable=False),  # the tracker has read up to here
)

# What was said up to `until` is not taken in from Rasa again.
erasures = sa.Table(
    "dialogx_erasures",
    metadata,
    sa.Column("subject", sa.Text, primary_key=True),  # SHA-256 of a conversation's name, or "*"
    sa.Column("until", UtcTime, nullable=False),
)

TURN_COLUMNS = [turns.c[name] for name in ("position", "role", "text", "name", "time", "state")]


def same_turn(table: sa.Table) -> Any:
    """Joins `turns` to a table that has at most one row for each turn."""
    return (table.c.conversation_id == turns.c.conversation_id) & (
        table.c.position == turns.c.position
    )


def to_turn(row: Any) -> Turn:
    """From a row that starts with TURN_COLUMNS."""
    position, role, text, name, time, state = row[: len(TURN_COLUMNS)]
    return Turn(position=position, role=role, text=text, name=name, time=time, state=state)
