"""Users' own credentials for MCP servers."""

import sqlalchemy as sa
from alembic import op

from sika.storage.sql import Timestamp

revision = "16"
down_revision = "15"


def upgrade() -> None:
    op.create_table(
        "credentials",
        sa.Column("user_id", sa.String, sa.ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
        sa.Column("server", sa.String, primary_key=True),
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("encrypted", sa.LargeBinary, nullable=False),
        sa.Column("expires_at", Timestamp),
    )
    is_set = sa.text("expires_at IS NOT NULL")
    op.create_index(
        "credentials_by_expires_at",
        "credentials",
        ["expires_at"],
        sqlite_where=is_set,
        postgresql_where=is_set,
    )
