"""The message index holds bytes, so that it can be compressed. The search index gets shorter keys."""

import sqlalchemy as sa
from alembic import op

revision = "20"
down_revision = "19"


def upgrade() -> None:
    for table in ("passages", "indexed_files"):
        op.execute(f"DELETE FROM {table}")
    for table in ("threads", "projects"):
        op.execute(f"UPDATE {table} SET unindexed = unindexed + 1")
    # SQLite keeps bytes in a column of any type, and a new type would take room for two more copies.
    if op.get_bind().dialect.name != "sqlite":
        as_bytes = "convert_to(CAST(content AS text), 'UTF8')"
        op.alter_column("messages", "content", type_=sa.LargeBinary, postgresql_using=as_bytes)
