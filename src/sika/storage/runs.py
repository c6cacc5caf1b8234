"""Queries on runs. `runtime.lifecycle` joins them into transactions."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from sika.errors import ConflictError, NotFoundError
from sika.storage.records import TRANSITIONS, Run, RunStatus, Visibility, now
from sika.storage.rows import all_as, columns_of, first_as, select_as
from sika.storage.tables import IS_ACTIVE, runs, threads, users

_OWNED = (
    select_as(Run, runs)
    .join(threads)
    .where(
        runs.c.run_id == bindparam("id"),
        runs.c.owner_id == bindparam("owner"),
        threads.c.visibility != Visibility.DELETED,
    )
)
_ALL_ACTIVE = select_as(Run, runs).where(IS_ACTIVE).order_by(runs.c.thread_id, runs.c.position)
_ACTIVE = _ALL_ACTIVE.where(runs.c.thread_id == bindparam("thread"))
_QUEUE = _ACTIVE.with_only_columns(
    runs.c.run_id, runs.c.status, runs.c.attempt, runs.c.stop_reason, runs.c.usage
)
_COUNT = select(func.count()).where(
    IS_ACTIVE, runs.c.owner_id == bindparam("owner"), runs.c.status == bindparam("wanted")
)
_LOAD = select(_COUNT.scalar_subquery()).where(users.c.user_id == bindparam("owner"), ~users.c.is_disabled)
_INSERT = runs.insert()
_UPDATE = runs.update().where(runs.c.run_id == bindparam("id"))


def insert(db: Connection, run: Run) -> None:
    db.execute(_INSERT, columns_of(run))


def get(db: Connection, owner_id: str, thread_id: str | None, run_id: str) -> Run:
    run = first_as(Run, db.execute(_OWNED, {"owner": owner_id, "id": run_id}))
    if run is None or thread_id not in (None, run.thread_id):
        raise NotFoundError("Run", run_id)
    return run


def of_thread(
    db: Connection, owner_id: str, thread_id: str, *, status: RunStatus | None, limit: int, offset: int
) -> list[Run]:
    query = select_as(Run, runs).where(runs.c.owner_id == owner_id, runs.c.thread_id == thread_id)
    if status:
        query = query.where(runs.c.status == status)
    return all_as(Run, db.execute(query.order_by(runs.c.position.desc()).limit(limit).offset(offset)))


def active(db: Connection, thread_id: str) -> list[Run]:
    """A thread's unfinished runs, in the order in which they execute."""
    return all_as(Run, db.execute(_ACTIVE, {"thread": thread_id}))


def at_head(db: Connection, run: Run) -> tuple[Run, bool] | None:
    """If it is `run`'s turn: the run with its current status, and whether others wait behind it."""
    queue = db.execute(_QUEUE, {"thread": run.thread_id}).all()
    if not queue or queue[0].run_id != run.run_id:
        return None
    return replace(run, **queue[0]._asdict()), len(queue) > 1


def active_of(db: Connection, owner_id: str) -> list[Run]:
    return all_as(Run, db.execute(_ALL_ACTIVE.where(runs.c.owner_id == owner_id)))


def load_of(db: Connection, owner_id: str, status: RunStatus) -> int | None:
    """How many of the user's runs have an active `status`. None if the user may start no more."""
    count: int | None = db.scalar(_LOAD, {"owner": owner_id, "wanted": status})
    return count


def all_active(db: Connection) -> list[Run]:
    return all_as(Run, db.execute(_ALL_ACTIVE))


def update(db: Connection, run: Run, **changes: Any) -> Run:
    """The one way in which a run changes. The caller holds the thread's row lock."""
    if "status" in changes and changes["status"] not in TRANSITIONS.get(run.status, ()):
        raise ConflictError(f"A run cannot go from {run.status} to {changes['status']}.")
    changes["updated_at"] = now()
    db.execute(_UPDATE, {"id": run.run_id, **changes})
    return replace(run, **changes)


def delete(db: Connection, owner_id: str, thread_id: str, run_id: str) -> None:
    run = get(db, owner_id, thread_id, run_id)
    if run.status.is_active:
        raise ConflictError(f"Run '{run_id}' is still {run.status}. Cancel it before you delete it.")
    db.execute(runs.delete().where(runs.c.run_id == run_id))
