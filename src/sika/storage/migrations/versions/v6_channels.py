"""Chat channels: their status, linked senders, conversations and received messages."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def _owner_id() -> sa.Column[str]:
    owner = sa.ForeignKey("users.user_id", ondelete="CASCADE")
    return sa.Column("owner_id", sa.String, owner, nullable=False, index=True)


def upgrade() -> None:
    op.create_table(
        "channel_statuses",
        sa.Column("channel", sa.String, primary_key=True),
        sa.Column("state", sa.String(20), nullable=False, server_default="starting"),
        sa.Column("error", sa.String),
        sa.Column("bot_name", sa.String),
        sa.Column("restart_asked_at", sa.DateTime(timezone=True)),
    )
    op.create_table(
        "channel_codes",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("channel", sa.String, nullable=False),
        _owner_id(),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "channel_links",
        sa.Column("channel", sa.String, primary_key=True),
        sa.Column("sender_id", sa.String, primary_key=True),
        sa.Column("link_id", sa.String, nullable=False),
        sa.Column("sender_name", sa.String, nullable=False),
        _owner_id(),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "channel_conversations",
        sa.Column("address", sa.String, primary_key=True),
        _owner_id(),
        sa.Column("thread_id", sa.String, nullable=False),
        sa.Column("model_name", sa.String),
    )
    op.create_table(
        "channel_exchanges",
        sa.Column("channel", sa.String, primary_key=True),
        sa.Column("event_id", sa.String, primary_key=True),
        sa.Column("message", sa.JSON),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, index=True),
        *(sa.Column(name, sa.String) for name in ("notice", "owner_id", "run_id", "reply_id")),
        sa.Column("parts_sent", sa.Integer, nullable=False),
    )
