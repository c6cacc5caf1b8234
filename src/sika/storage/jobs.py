"""Queries on durable jobs. `runtime.jobs` runs them."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, func, select

from sika.storage.records import Job, Json, Run, now
from sika.storage.sql import all_as, columns_of, select_as, upsert
from sika.storage.tables import jobs

_PLACE_IN_USERS_QUEUE = func.row_number().over(partition_by=jobs.c.user_id, order_by=jobs.c.due_at)


def add(db: Connection, job: Job) -> None:
    """Records a job in the caller's transaction. One with the same id only gets the new payload."""
    upsert(db, jobs, columns_of(job), {"payload": job.payload})


def add_all(db: Connection, new: list[Job]) -> None:
    for job in new:
        add(db, job)


def add_for_run(db: Connection, kind: str, run: Run, payload: Json) -> None:
    add(db, Job(f"{kind} {run.run_id}", kind, run.actor_id, run.thread_id, run.run_id, payload))


def unrecorded(db: Connection, wanted: list[Job]) -> list[Job]:
    if not wanted:
        return []
    recorded = set(db.scalars(select(jobs.c.job_id).where(jobs.c.kind.in_({job.kind for job in wanted}))))
    return [job for job in wanted if job.job_id not in recorded]


def due(db: Connection, kinds: Collection[str], running: Collection[str], limit: int) -> list[Job]:
    """The jobs to start next. Users take turns, so that one's backlog holds up no other."""
    query = select_as(Job, jobs).where(
        jobs.c.due_at <= now(), jobs.c.kind.in_(kinds), jobs.c.job_id.not_in(running)
    )
    return all_as(Job, db.execute(query.order_by(_PLACE_IN_USERS_QUEUE, jobs.c.due_at).limit(limit)))


def begin(db: Connection, job: Job) -> bool:
    """Counts an attempt. False if the job has been deleted or begun since it was read."""
    unchanged = jobs.update().where(jobs.c.job_id == job.job_id, jobs.c.attempts == job.attempts)
    return bool(db.execute(unchanged.values(attempts=job.attempts + 1)).rowcount)


def postpone(db: Connection, job: Job, due_at: datetime) -> None:
    db.execute(jobs.update().where(jobs.c.job_id == job.job_id).values(due_at=due_at))


def delete(db: Connection, job: Job) -> None:
    db.execute(jobs.delete().where(jobs.c.job_id == job.job_id))
