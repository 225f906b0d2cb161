"""Conversations, turns, their caches and the relevance log."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_PARTS = (
    "prediction", "meaning", "words", "neighbours", "recency", "speaker", "question", "correction",
)  # fmt: skip


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name, type_ in types.items()]


def _belongs_to(column: str, table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{table}.id"], ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "dialogx_conversations",
        sa.Column("id", _Id, primary_key=True),
        *_required(name=sa.Text, turns=sa.Integer, created=sa.DateTime),
        sa.UniqueConstraint("name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "dialogx_turns",
        *_required(conversation_id=_Id, position=sa.Integer, role=sa.Text, time=sa.DateTime),
        sa.Column("name", sa.Text),
        sa.Column("state", sa.JSON),
        *_required(text=sa.Text),
        sa.PrimaryKeyConstraint("conversation_id", "position"),
        _belongs_to("conversation_id", "dialogx_conversations"),
    )
    has_state = sa.text("state IS NOT NULL")
    op.create_index(
        "dialogx_turns_with_state",
        "dialogx_turns",
        ["conversation_id", "position"],
        sqlite_where=has_state,
        postgresql_where=has_state,
    )
    for table, key in ("vectors", ["position"]), ("gru_states", []):
        op.create_table(
            f"dialogx_{table}",
            *_required(conversation_id=_Id, position=sa.Integer),
            *_required(fingerprint=sa.Text, data=sa.LargeBinary),
            sa.PrimaryKeyConstraint("conversation_id", *key),
            _belongs_to("conversation_id", "dialogx_conversations"),
        )
    op.create_table(
        "dialogx_replies",
        sa.Column("id", _Id, primary_key=True),
        *_required(conversation_id=_Id, position=sa.Integer, message_position=sa.Integer),
        *_required(model=sa.Text, ending=sa.Text, settings=sa.JSON, timings_ms=sa.JSON),
        *_required(prompt=sa.Text),
        sa.UniqueConstraint("conversation_id", "position"),
        _belongs_to("conversation_id", "dialogx_conversations"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "dialogx_scores",
        *_required(reply_id=_Id, position=sa.Integer),
        sa.Column("selected", sa.Text),
        *_required(score=sa.Float, **dict.fromkeys(_PARTS, sa.Float)),
        sa.PrimaryKeyConstraint("reply_id", "position"),
        _belongs_to("reply_id", "dialogx_replies"),
        sqlite_with_rowid=False,
    )
