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
_VIEWS = {
    "turn_log": """
        SELECT c.name AS conversation, t.position, t.time, t.role, t.name, t.text, t.hidden
        FROM dialogx_turns t JOIN dialogx_conversations c ON c.id = t.conversation_id""",
    "reply_log": """
        SELECT r.id AS reply_id, c.name AS conversation, r.position, t.time, m.text AS message,
            t.text, r.reach, r.model, r.ending, r.prompt
        FROM dialogx_replies r JOIN dialogx_conversations c ON c.id = r.conversation_id
        JOIN dialogx_turns t ON t.conversation_id = c.id AND t.position = r.position
        LEFT JOIN dialogx_turns m
            ON m.conversation_id = c.id AND m.position = r.message_position""",
    "score_log": f"""
        SELECT s.reply_id, c.name AS conversation, s.position, s.selected, s.score,
            {", ".join(f"s.{part}" for part in _PARTS)}, t.role, t.text
        FROM dialogx_scores s JOIN dialogx_replies r ON r.id = s.reply_id
        JOIN dialogx_conversations c ON c.id = r.conversation_id
        JOIN dialogx_turns t ON t.conversation_id = c.id AND t.position = s.position""",
}


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name, type_ in types.items()]


def _belongs_to(column: str, table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint([column], [f"{table}.id"], ondelete="CASCADE")


def _index_turns(name: str, column: str, having: str, unique: bool = False) -> None:
    where = sa.column(having).isnot(None)
    op.create_index(
        f"dialogx_turns_{name}",
        "dialogx_turns",
        ["conversation_id", column],
        unique=unique,
        sqlite_where=where,
        postgresql_where=where,
    )


def upgrade() -> None:
    op.create_table(
        "dialogx_conversations",
        sa.Column("id", _Id, primary_key=True),
        *_required(name=sa.Text, turns=sa.Integer, created=sa.DateTime),
        *_required(revision=sa.Integer, pruned_at=sa.Integer),
        sa.UniqueConstraint("name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "dialogx_turns",
        *_required(conversation_id=_Id, position=sa.Integer, role=sa.Text, time=sa.DateTime),
        sa.Column("name", sa.Text),
        sa.Column("state", sa.JSON),
        sa.Column("key", sa.Text),
        sa.Column("hidden", sa.Text),
        sa.Column("hidden_at", sa.Integer),
        *_required(checksum=sa.Text, text=sa.Text),
        sa.PrimaryKeyConstraint("conversation_id", "position"),
        _belongs_to("conversation_id", "dialogx_conversations"),
    )
    _index_turns("with_state", "position", having="state")
    _index_turns("by_key", "key", having="key", unique=True)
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
        *_required(arithmetic=sa.Text, reach=sa.Integer),
        sa.Column("prompt", sa.Text),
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
    op.create_table(
        "dialogx_erasures",
        sa.Column("subject", sa.Text, primary_key=True),
        *_required(until=sa.DateTime),
    )
    for name, query in _VIEWS.items():
        op.execute(f"CREATE VIEW dialogx_{name} AS {query}")
