"""Users, tokens, assistants, threads, runs and the message index."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

TIME = sa.DateTime(timezone=True)
ENUM = sa.String(20)


def _required(name: str, *details: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, *details, nullable=False, **options)


def upgrade() -> None:
    op.create_table(
        "users",
        sa.Column("user_id", sa.String, primary_key=True),
        _required("email", sa.String, unique=True),
        sa.Column("password_hash", sa.String),
        _required("is_admin", sa.Boolean),
        _required("created_at", TIME),
    )
    op.create_table(
        "tokens",
        sa.Column("token_id", sa.String, primary_key=True),
        _required("owner_id", sa.String, sa.ForeignKey("users.user_id", ondelete="CASCADE")),
        _required("digest", sa.String, unique=True),
        _required("created_at", TIME),
    )
    op.create_table(
        "assistants",
        sa.Column("assistant_id", sa.String, primary_key=True),
        _required("owner_id", sa.String),
        _required("graph_id", sa.String),
        _required("name", sa.String),
        sa.Column("description", sa.String),
        _required("config", sa.JSON),
        _required("context", sa.JSON),
        _required("metadata", sa.JSON),
        _required("version", sa.Integer),
        _required("created_at", TIME),
        _required("updated_at", TIME),
    )
    op.create_table(
        "threads",
        sa.Column("thread_id", sa.String, primary_key=True),
        _required("owner_id", sa.String, sa.ForeignKey("users.user_id")),
        _required("visibility", ENUM),
        _required("status", ENUM),
        sa.Column("graph_id", sa.String),
        _required("metadata", sa.JSON),
        _required("paused", sa.Boolean),
        _required("interrupts", sa.JSON),
        _required("run_count", sa.Integer),
        _required("created_at", TIME),
        _required("updated_at", TIME),
    )
    op.create_index("threads_by_update", "threads", ["visibility", "owner_id", "updated_at"])
    op.create_table(
        "runs",
        sa.Column("run_id", sa.String, primary_key=True),
        _required("thread_id", sa.String, sa.ForeignKey("threads.thread_id", ondelete="CASCADE")),
        _required("owner_id", sa.String),
        _required("assistant_id", sa.String),
        _required("graph_id", sa.String),
        _required("multitask_strategy", sa.String),
        _required("position", sa.Integer),
        _required("status", ENUM),
        _required("attempt", sa.Integer),
        sa.Column("stop_reason", ENUM),
        sa.Column("error", sa.JSON),
        sa.Column("checkpoint_id", sa.String),
        _required("created_at", TIME),
        _required("updated_at", TIME),
        _required("metadata", sa.JSON),
        _required("kwargs", sa.JSON),
    )
    running, active = sa.text("status = 'running'"), sa.text("status IN ('pending', 'running')")
    op.create_index("runs_in_order", "runs", ["thread_id", "position"], unique=True)
    op.create_index(
        "runs_one_running", "runs", ["thread_id"], unique=True, sqlite_where=running, postgresql_where=running
    )
    op.create_index(
        "runs_active", "runs", ["thread_id", "position"], sqlite_where=active, postgresql_where=active
    )
    op.create_table(
        "messages",
        _required(
            "thread_id", sa.String, sa.ForeignKey("threads.thread_id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("seq", sa.Integer, primary_key=True, autoincrement=False),
        _required("owner_id", sa.String),
        sa.Column("run_id", sa.String),
        _required("fingerprint", sa.BigInteger),
        _required("message_id", sa.String),
        _required("created_at", TIME),
        _required("content", sa.JSON),
    )
