"""A run counts its crashes apart from its attempts."""

import sqlalchemy as sa
from alembic import op

revision = "19"
down_revision = "18"


def upgrade() -> None:
    op.add_column("runs", sa.Column("crashes", sa.Integer, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("crashed_at_checkpoint", sa.String))
