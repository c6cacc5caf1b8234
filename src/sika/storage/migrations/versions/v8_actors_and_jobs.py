"""Runs and crons name their actor, and webhooks that are owed become durable jobs."""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    for table in ("runs", "crons"):
        _add_actor(table)
    op.add_column("runs", sa.Column("is_unattended", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("runs", sa.Column("seen_interrupts", sa.JSON))
    op.add_column("runs", sa.Column("reserved_tokens", sa.BigInteger, nullable=False, server_default="0"))
    active = sa.text("status IN ('pending', 'running')")
    op.drop_index("runs_active_by_owner", "runs")
    op.create_index(
        "runs_active_by_actor", "runs", ["actor_id", "status"], sqlite_where=active, postgresql_where=active
    )
    op.create_table(
        "jobs",
        sa.Column("job_id", sa.String, primary_key=True),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("user_id", sa.String, nullable=False),
        sa.Column("thread_id", sa.String, sa.ForeignKey("threads.thread_id", ondelete="CASCADE"), index=True),
        sa.Column("run_id", sa.String, sa.ForeignKey("runs.run_id", ondelete="CASCADE"), index=True),
        sa.Column("payload", sa.JSON, nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False, index=True),
        sa.Column("attempts", sa.Integer, nullable=False),
    )
    # An unfinished run gets its job when it ends.
    op.execute(
        "INSERT INTO jobs SELECT 'webhook ' || run_id, 'webhook', actor_id, thread_id, run_id, '{}', "
        "webhook_due_at, webhook_attempts FROM runs WHERE webhook_due_at IS NOT NULL AND ended_at IS NOT NULL"
    )
    op.drop_index("runs_by_webhook_due_at", "runs")
    op.drop_column("runs", "webhook_due_at")
    op.drop_column("runs", "webhook_attempts")


def _add_actor(table: str) -> None:
    """Splits `visitor`, which held a guest's `own_id` and `claims`, into two columns."""
    op.add_column(table, sa.Column("actor_id", sa.String, nullable=False, server_default=""))
    op.alter_column(table, "visitor", new_column_name="actor_claims")
    key = sa.column(f"{table.removesuffix('s')}_id", sa.String)
    rows = sa.table(table, key, sa.column("actor_id"), sa.column("actor_claims", sa.JSON))
    op.execute(f"UPDATE {table} SET actor_id = owner_id")
    guests = sa.select(key, rows.c.actor_claims).where(rows.c.actor_claims.is_not(None))
    for row_id, guest in op.get_bind().execute(guests).all():
        op.execute(
            rows.update().where(key == row_id).values(actor_id=guest["own_id"], actor_claims=guest["claims"])
        )
