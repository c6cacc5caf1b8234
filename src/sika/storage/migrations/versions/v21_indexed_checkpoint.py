"""A thread notes the checkpoint that its message index was made from."""

import sqlalchemy as sa
from alembic import op

revision = "21"
down_revision = "20"


def upgrade() -> None:
    op.add_column("threads", sa.Column("indexed_checkpoint_id", sa.String))
