"""The values of slots, and how far each conversation has been tracked."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _conversation() -> sa.Column[Any]:
    key = sa.ForeignKey("dialogx_conversations.id", ondelete="CASCADE")
    return sa.Column("conversation_id", _Id, key, primary_key=True, autoincrement=False)


def upgrade() -> None:
    op.create_table(
        "dialogx_slots",
        _conversation(),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("slot", sa.Text, primary_key=True),
        sa.Column("value", sa.JSON(none_as_null=True)),
        sa.Column("confidence", sa.Float),
        sa.Column("since", sa.Integer, nullable=False),
        sa.Column("source", sa.Integer),
        sa.Column("origin", sa.Text),
        sa.Column("latest", sa.Integer, nullable=False),
    )
    op.create_index(
        "dialogx_slots_latest",
        "dialogx_slots",
        ["conversation_id", "latest", "kind", "slot", "position"],
    )
    op.create_table(
        "dialogx_tracked", _conversation(), sa.Column("position", sa.Integer, nullable=False)
    )
