"""Links to chats."""

import sqlalchemy as sa
from alembic import op

from sika.storage.sql import Timestamp

revision = "14"
down_revision = "13"


def upgrade() -> None:
    op.create_table(
        "shares",
        sa.Column("share_id", sa.String, primary_key=True),
        sa.Column(
            "thread_id",
            sa.String,
            sa.ForeignKey("threads.thread_id", ondelete="CASCADE"),
            nullable=False,
            index=True,
        ),
        sa.Column("title", sa.String),
        sa.Column("is_public", sa.Boolean, nullable=False),
        sa.Column("files", sa.JSON, nullable=False),
        sa.Column("created_at", Timestamp, nullable=False),
        sa.Column("messages", sa.JSON, nullable=False),
    )
