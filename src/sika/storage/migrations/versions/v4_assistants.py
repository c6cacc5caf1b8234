"""Shared assistants, and their versions."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("assistants", sa.Column("is_shared", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute(sa.text("UPDATE assistants SET is_shared = true WHERE owner_id = 'system'"))
    op.create_table(
        "assistant_versions",
        sa.Column(
            "assistant_id",
            sa.String,
            sa.ForeignKey("assistants.assistant_id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
