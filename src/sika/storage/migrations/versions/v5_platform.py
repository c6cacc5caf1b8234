"""Crons, the store, delayed runs, webhooks, and threads that expire."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"

TIME = sa.DateTime(timezone=True)


def _required(name: str, *details: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *details, nullable=False, **options)


def _part_of(column: str) -> sa.ForeignKey:
    return sa.ForeignKey(column, ondelete="CASCADE")


def upgrade() -> None:
    op.add_column("threads", sa.Column("state_updated_at", TIME))
    op.execute("UPDATE threads SET state_updated_at = updated_at")
    op.add_column("threads", sa.Column("ttl", sa.JSON))
    op.add_column("threads", sa.Column("expires_at", TIME))
    for name in ("due_at", "started_at", "ended_at", "webhook_due_at"):
        op.add_column("runs", sa.Column(name, TIME))
    op.add_column("runs", sa.Column("cancel_reason", sa.String))
    op.add_column("runs", sa.Column("visitor", sa.JSON))
    op.add_column("runs", _required("webhook_attempts", sa.Integer, server_default="0"))
    op.create_index("runs_by_owner", "runs", ["owner_id", "created_at"])
    op.create_table(
        "crons",
        sa.Column("cron_id", sa.String, primary_key=True),
        _required("owner_id", sa.String, _part_of("users.user_id"), index=True),
        _required("assistant_id", sa.String, _part_of("assistants.assistant_id")),
        sa.Column("thread_id", sa.String, _part_of("threads.thread_id"), index=True),
        _required("schedule", sa.String),
        _required("timezone", sa.String),
        _required("payload", sa.JSON),
        _required("metadata", sa.JSON),
        _required("enabled", sa.Boolean),
        sa.Column("on_run_completed", sa.String),
        sa.Column("end_time", TIME),
        sa.Column("next_run_date", TIME, index=True),
        sa.Column("visitor", sa.JSON),
        _required("created_at", TIME),
        _required("updated_at", TIME),
        sa.Column("last_error", sa.String),
    )
    op.create_table(
        "store_items",
        _required("owner_id", sa.String, _part_of("users.user_id"), primary_key=True),
        sa.Column("namespace", sa.String, primary_key=True),
        sa.Column("key", sa.String, primary_key=True),
        _required("created_at", TIME),
        _required("updated_at", TIME),
        sa.Column("ttl_minutes", sa.Float),
        sa.Column("expires_at", TIME),
        _required("value", sa.JSON),
        sa.Column("vectors", sa.LargeBinary),
    )
    for table, column in (
        ("threads", "expires_at"),
        ("runs", "webhook_due_at"),
        ("store_items", "expires_at"),
    ):
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"{table}_by_{column}", table, [column], sqlite_where=is_set, postgresql_where=is_set)
