"""The record of what `sika import` has brought in."""

import sqlalchemy as sa
from alembic import op

revision = "18"
down_revision = "17"


def upgrade() -> None:
    op.create_table(
        "imported_items",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("value", sa.String, nullable=False),
    )
