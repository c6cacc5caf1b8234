"""Usage has a cost and outlives its user, and users and groups have budgets."""

import sqlalchemy as sa
from alembic import op

from sika.storage.sql import Timestamp

revision = "13"
down_revision = "12"

_COUNTS = ("calls", "input_tokens", "output_tokens")
_DETAILS = ("cached_tokens", "cache_write_tokens", "reasoning_tokens", "estimated_calls")


def upgrade() -> None:
    _rebuild_daily_usage()
    op.add_column("runs", sa.Column("reserved_costs", sa.JSON))
    op.create_table(
        "group_usage",
        sa.Column(
            "group_id", sa.String, sa.ForeignKey("groups.group_id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("day", sa.String, primary_key=True),
        sa.Column("currency", sa.String, primary_key=True),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("cost", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "deleted_users",
        sa.Column("user_id", sa.String, primary_key=True),
        sa.Column("email", sa.String, nullable=False),
    )
    op.create_table(
        "budgets",
        sa.Column("budget_id", sa.String, primary_key=True),
        sa.Column("user_id", sa.String, sa.ForeignKey("users.user_id", ondelete="CASCADE"), index=True),
        sa.Column("group_id", sa.String, sa.ForeignKey("groups.group_id", ondelete="CASCADE"), index=True),
        sa.Column("is_shared", sa.Boolean, nullable=False),
        sa.Column("unit", sa.String, nullable=False),
        sa.Column("amount", sa.BigInteger, nullable=False),
        sa.Column("period", sa.String, nullable=False),
        sa.Column("warn_at", sa.Float, nullable=False),
        sa.Column("created_at", Timestamp, nullable=False),
    )


def _rebuild_daily_usage() -> None:
    """Changes its primary key and drops its foreign key, neither of which SQLite can do in place."""
    op.execute("CREATE TABLE earlier_usage AS SELECT * FROM daily_usage")
    op.drop_table("daily_usage")
    op.create_table(
        "daily_usage",
        *(sa.Column(name, sa.String, primary_key=True) for name in ("owner_id", "day", "model", "currency")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in _COUNTS),
        *(sa.Column(name, sa.BigInteger, nullable=False, server_default="0") for name in (*_DETAILS, "cost")),
    )
    op.create_index("daily_usage_by_day", "daily_usage", ["day"])
    kept = ", ".join(("owner_id", "day", "model", *_COUNTS, *_DETAILS))
    op.execute(f"INSERT INTO daily_usage ({kept}, currency) SELECT {kept}, '' FROM earlier_usage")
    op.drop_table("earlier_usage")
