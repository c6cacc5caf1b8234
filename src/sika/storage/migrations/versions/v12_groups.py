"""Groups, with their members and allow-lists."""

import sqlalchemy as sa
from alembic import op

from sika.storage.sql import Timestamp

revision = "12"
down_revision = "11"


def upgrade() -> None:
    op.create_table(
        "groups",
        sa.Column("group_id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("allowed", sa.JSON, nullable=False),
        sa.Column("sign_on_values", sa.JSON, nullable=False),
        sa.Column("created_at", Timestamp, nullable=False),
    )
    op.create_table(
        "group_members",
        sa.Column(
            "group_id", sa.String, sa.ForeignKey("groups.group_id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column(
            "user_id",
            sa.String,
            sa.ForeignKey("users.user_id", ondelete="CASCADE"),
            primary_key=True,
            index=True,
        ),
        sa.Column("is_from_sign_on", sa.Boolean, nullable=False),
    )
