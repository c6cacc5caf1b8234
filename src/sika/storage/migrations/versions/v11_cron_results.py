"""A cron outlives its assistant, and names its last run and the code of its last error."""

import sqlalchemy as sa
from alembic import op

revision = "11"
down_revision = "10"

# PostgreSQL's own names. On SQLite the keys have none, and one is needed to drop a key.
_KEY_NAMES = {"fk": "%(table_name)s_%(column_0_name)s_fkey"}
_RUNS = sa.table(
    "runs", *map(sa.column, ("run_id", "actor_id", "created_at")), sa.column("metadata", sa.JSON)
)
_CRONS = sa.table("crons", *map(sa.column, ("cron_id", "actor_id", "last_run_id")))


def upgrade() -> None:
    with op.batch_alter_table("crons", naming_convention=_KEY_NAMES) as crons:
        crons.drop_constraint("crons_assistant_id_fkey", type_="foreignkey")
        crons.add_column(sa.Column("last_error_code", sa.String))
        crons.add_column(sa.Column("last_error_params", sa.JSON))
        crons.add_column(sa.Column("last_run_id", sa.String))

    scheduled = sa.select(_RUNS).where(sa.cast(_RUNS.c.metadata, sa.Text).contains('"cron_id"'))
    latest = {
        (str(run.metadata.get("cron_id")), run.actor_id): run.run_id
        for run in op.get_bind().execute(scheduled.order_by(_RUNS.c.created_at))
    }
    for cron_id, actor_id, _ in op.get_bind().execute(sa.select(_CRONS)).all():
        if run_id := latest.get((cron_id, actor_id)):
            op.execute(_CRONS.update().where(_CRONS.c.cron_id == cron_id).values(last_run_id=run_id))
