"""Queries on runs. `runtime.lifecycle` joins them into transactions."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, func, or_, select

from sika.errors import ConflictError, LostOwnershipError, NotFoundError
from sika.storage.access import AccessFilter
from sika.storage.records import TRANSITIONS, Fence, Run, RunStatus, StopReason, Visibility, now
from sika.storage.sql import all_as, columns_of, first_as, select_as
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
_BY_ID = select_as(Run, runs).where(runs.c.run_id == bindparam("id"))
_CURRENT = (
    select(runs.c.run_id)
    .where(runs.c.run_id == bindparam("id"), runs.c.attempt == bindparam("number"))
    .with_for_update(read=True)
)
_ALL_ACTIVE = select_as(Run, runs).where(IS_ACTIVE).order_by(runs.c.thread_id, runs.c.position)
_ACTIVE = _ALL_ACTIVE.where(runs.c.thread_id == bindparam("thread"))
_QUEUE = _ACTIVE.where(runs.c.due_at.is_(None)).with_only_columns(
    runs.c.run_id, runs.c.status, runs.c.attempt, runs.c.stop_reason, runs.c.usage
)
_OF_THREAD = select_as(Run, runs).where(runs.c.thread_id == bindparam("thread"))
_STARTED = _OF_THREAD.where(runs.c.attempt > 0)
# The runs that have had their turn, or are going to.
_IN_LINE = _OF_THREAD.where(runs.c.due_at.is_(None), or_(runs.c.attempt > 0, IS_ACTIVE))
_WEBHOOKS_DUE = select_as(Run, runs).where(
    runs.c.webhook_due_at.is_not(None),
    runs.c.webhook_due_at <= bindparam("now"),
    runs.c.ended_at.is_not(None),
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


def by_id(db: Connection, run_id: str) -> Run | None:
    """Whoever owns it."""
    return first_as(Run, db.execute(_BY_ID, {"id": run_id}))


def require_current(db: Connection, fence: Fence) -> None:
    """The lock makes a node that takes the run over wait for this transaction."""
    if db.execute(_CURRENT, {"id": fence.run_id, "number": fence.attempt}).first() is None:
        raise LostOwnershipError(fence.run_id)


def stops_of(db: Connection, run_ids: Collection[str]) -> Sequence[tuple[str, int, StopReason | None]]:
    """The id of each, its latest attempt, and why it is to stop."""
    query = select(runs.c.run_id, runs.c.attempt, runs.c.stop_reason).where(runs.c.run_id.in_(run_ids))
    return [(run_id, attempt, reason) for run_id, attempt, reason in db.execute(query)]


def active_among(db: Connection, run_ids: Collection[str]) -> set[str]:
    return set(db.scalars(select(runs.c.run_id).where(IS_ACTIVE, runs.c.run_id.in_(run_ids))))


def has_queue(db: Connection, thread_id: str) -> bool:
    return db.execute(_QUEUE, {"thread": thread_id}).first() is not None


def thread_of(db: Connection, run_id: str) -> str:
    """Whoever owns it."""
    if thread_id := db.scalar(select(runs.c.thread_id).where(runs.c.run_id == run_id)):
        return str(thread_id)
    raise NotFoundError("Run", run_id)


def of_thread(
    db: Connection, owner_id: str, thread_id: str, *, status: RunStatus | None, limit: int, offset: int
) -> list[Run]:
    query = select_as(Run, runs).where(runs.c.owner_id == owner_id, runs.c.thread_id == thread_id)
    if status:
        query = query.where(runs.c.status == status)
    return all_as(Run, db.execute(query.order_by(runs.c.position.desc()).limit(limit).offset(offset)))


def of_owner(
    db: Connection, reach: AccessFilter, *, status: RunStatus | None, limit: int, offset: int
) -> list[tuple[Run, str | None]]:
    """Newest first, each with the title of its thread."""
    query = (
        select_as(Run, runs)
        .add_columns(threads.c.title)
        .join(threads)
        .where(
            runs.c.owner_id == reach.owner_id, reach.over(threads), threads.c.visibility != Visibility.DELETED
        )
    )
    if status:
        query = query.where(runs.c.status == status)
    rows = db.execute(query.order_by(runs.c.created_at.desc()).limit(limit).offset(offset))
    return [(Run(*row[:-1]), row[-1]) for row in rows]


def latest(db: Connection, thread_id: str) -> Run | None:
    """The run that is executing, or else the last one that did."""
    return first_as(
        Run, db.execute(_STARTED.order_by(runs.c.position.desc()).limit(1), {"thread": thread_id})
    )


def newest_in_line(db: Connection, thread_id: str) -> Run | None:
    return first_as(
        Run, db.execute(_IN_LINE.order_by(runs.c.position.desc()).limit(1), {"thread": thread_id})
    )


def first_from(db: Connection, thread_id: str, position: int) -> Run | None:
    query = _IN_LINE.where(runs.c.position >= position)
    return first_as(Run, db.execute(query.order_by(runs.c.position).limit(1), {"thread": thread_id}))


def has_webhooks_due(db: Connection) -> bool:
    return db.execute(_WEBHOOKS_DUE.limit(1), {"now": now()}).first() is not None


def claim_webhooks(db: Connection, next_try: datetime, limit: int) -> list[Run]:
    claimed = all_as(
        Run, db.execute(_WEBHOOKS_DUE.limit(limit).with_for_update(skip_locked=True), {"now": now()})
    )
    for run in claimed:
        db.execute(
            _UPDATE,
            {"id": run.run_id, "webhook_attempts": run.webhook_attempts + 1, "webhook_due_at": next_try},
        )
    return claimed


def graph_ids(db: Connection, thread_id: str) -> list[str]:
    return list(db.scalars(select(runs.c.graph_id).where(runs.c.thread_id == thread_id).distinct()))


def forget_checkpoints(db: Connection, thread_id: str) -> None:
    db.execute(runs.update().where(runs.c.thread_id == thread_id).values(checkpoint_id=None))


def set_webhook_due(db: Connection, run_id: str, due_at: datetime | None) -> None:
    db.execute(_UPDATE, {"id": run_id, "webhook_due_at": due_at})


def active(db: Connection, thread_id: str) -> list[Run]:
    """A thread's unfinished runs in the order in which they execute, with the delayed ones among them."""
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


def count_active(db: Connection) -> dict[str, int]:
    counts = dict.fromkeys(("running", "queued", "delayed"), 0)
    query = select(runs.c.status, func.count(), func.count(runs.c.due_at)).where(IS_ACTIVE)
    for status, count, delayed in db.execute(query.group_by(runs.c.status)):
        counts["running" if status is RunStatus.RUNNING else "queued"] += count - delayed
        counts["delayed"] += delayed
    return counts


def all_active(db: Connection) -> list[Run]:
    return all_as(Run, db.execute(_ALL_ACTIVE))


def update(db: Connection, run: Run, **changes: Any) -> Run:
    """The one way in which a run changes. The caller holds the thread's row lock."""
    if "status" in changes and changes["status"] not in TRANSITIONS.get(run.status, ()):
        raise ConflictError(f"A run cannot go from {run.status} to {changes['status']}.")
    changes["updated_at"] = now()
    if not changes.get("status", run.status).is_active:
        changes["ended_at"] = now()
    db.execute(_UPDATE, {"id": run.run_id, **changes})
    return replace(run, **changes)


def delete(db: Connection, owner_id: str, thread_id: str, run_id: str) -> None:
    run = get(db, owner_id, thread_id, run_id)
    if run.status.is_active:
        raise ConflictError(f"Run '{run_id}' is still {run.status}. Cancel it before you delete it.")
    db.execute(runs.delete().where(runs.c.run_id == run_id))
