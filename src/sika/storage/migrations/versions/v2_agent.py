"""Titles, token usage, feedback, and marks for tool calls that have started."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("threads", sa.Column("title", sa.String))
    op.add_column("threads", sa.Column("title_source", sa.Integer, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("usage", sa.JSON, nullable=False, server_default="[]"))
    op.create_table(
        "started_calls",
        sa.Column("mark_id", sa.Integer, primary_key=True),
        sa.Column(
            "run_id", sa.String, sa.ForeignKey("runs.run_id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("owner_id", sa.String, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("call_id", sa.String, nullable=False),
        sa.Column("digest", sa.String, nullable=False),
    )
    op.create_table(
        "feedback",
        sa.Column("feedback_id", sa.String, primary_key=True),
        sa.Column(
            "run_id", sa.String, sa.ForeignKey("runs.run_id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column("thread_id", sa.String, nullable=False),
        sa.Column("owner_id", sa.String, nullable=False),
        sa.Column("message_id", sa.String),
        sa.Column("rating", sa.Integer, nullable=False),
        sa.Column("comment", sa.String),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
