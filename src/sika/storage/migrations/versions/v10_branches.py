"""Branches get a table, and a failed run names the message at which it failed."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "10"
down_revision = "9"

_THREADS = sa.table("threads", sa.column("thread_id"), sa.column("metadata", sa.JSON))


def upgrade() -> None:
    branches = op.create_table(
        "branches",
        sa.Column(
            "thread_id", sa.String, sa.ForeignKey("threads.thread_id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("parent_id", sa.String, primary_key=True),
        sa.Column("message_id", sa.String, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("checkpoint_id", sa.String, nullable=False),
        sa.Column("messages", sa.JSON, nullable=False),
        sa.Column("title", sa.String),
        sa.Column("title_source", sa.Integer, nullable=False),
    )
    branched = sa.select(_THREADS).where(sa.cast(_THREADS.c.metadata, sa.Text).contains('"branches"'))
    for thread_id, metadata in op.get_bind().execute(branched).all():
        rows = {
            (row["parent_id"], row["message_id"]): row for row in _rows(thread_id, metadata.get("branches"))
        }
        if rows:
            op.bulk_insert(branches, [*rows.values()])

    op.add_column("runs", sa.Column("failed_after", sa.String))
    failed = sa.text("failed_after IS NOT NULL")
    op.create_index("runs_failed", "runs", ["thread_id"], sqlite_where=failed, postgresql_where=failed)
    op.execute(
        "UPDATE runs SET failed_after = (SELECT message_id FROM messages WHERE thread_id = runs.thread_id "
        "AND run_id = runs.run_id ORDER BY seq DESC LIMIT 1) WHERE status IN ('error', 'timeout')"
    )
    op.add_column("started_calls", sa.Column("task_id", sa.String))
    op.create_index("ix_feedback_thread_id", "feedback", ["thread_id"])


def _rows(thread_id: str, forks: Any) -> Iterator[dict[str, Any]]:
    """Reads the lists that the web app of 0.1.0 kept in a thread's metadata, by the message before each."""
    query = sa.text("SELECT message_id FROM messages WHERE thread_id = :id ORDER BY seq")
    ids = op.get_bind().scalars(query, {"id": thread_id}).all()
    parents, positions = dict(zip(ids, ["", *ids], strict=False)), count(1)
    for before, listed in forks.items() if isinstance(forks, dict) else ():
        versions = [
            each
            for each in (listed if isinstance(listed, list) else ())
            if isinstance(each, dict) and isinstance(each.get("message_id"), str)
        ]
        # That app also wrote "start" where it had not loaded the message before.
        shown = (parents[each["message_id"]] for each in versions if each["message_id"] in parents)
        parent_id = next(shown, "" if before == "start" else before)
        for version in versions:
            if isinstance(checkpoint_id := version.get("checkpoint_id"), str):
                yield {
                    "thread_id": thread_id,
                    "parent_id": parent_id,
                    "message_id": version["message_id"],
                    "position": next(positions),
                    "checkpoint_id": checkpoint_id,
                    "messages": [],
                    "title": None,
                    "title_source": 0,
                }
