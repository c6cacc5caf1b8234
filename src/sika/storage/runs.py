"""Queries on runs. `runtime.runs.lifecycle` joins them into transactions."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, bindparam, func, or_, select

from sika.errors import ConflictError, LostOwnershipError, NotFoundError
from sika.storage.access import AccessFilter
from sika.storage.metadata import require_small
from sika.storage.records import TRANSITIONS, Fence, Json, Run, RunStatus, StopReason, Visibility, now
from sika.storage.sql import all_as, columns_of, first_as, note_change, select_as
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
_OF_ACTOR = (IS_ACTIVE, runs.c.actor_id == bindparam("actor"))
_COUNT = select(func.count()).where(*_OF_ACTOR, runs.c.status == bindparam("wanted"))
_LOAD = select(_COUNT.scalar_subquery()).where(users.c.user_id == bindparam("actor"), ~users.c.is_disabled)
_INSERT = runs.insert()
_UPDATE = runs.update().where(runs.c.run_id == bindparam("id"))


def insert(db: Connection, run: Run) -> None:
    require_small(run.metadata)
    db.execute(_INSERT, columns_of(run))


def get(db: Connection, owner_id: str, thread_id: str | None, run_id: str) -> Run:
    run = first_as(Run, db.execute(_OWNED, {"owner": owner_id, "id": run_id}))
    if run is None or thread_id not in (None, run.thread_id):
        raise NotFoundError("Run", run_id)
    return run


def by_id(db: Connection, run_id: str) -> Run | None:
    """Finds a run, whoever owns it."""
    return first_as(Run, db.execute(_BY_ID, {"id": run_id}))


def require_current(db: Connection, fence: Fence) -> None:
    """Raises unless the fence names the run's latest attempt.

    The row lock makes a node that takes the run over wait for this transaction.
    """
    if db.execute(_CURRENT, {"id": fence.run_id, "number": fence.attempt}).first() is None:
        raise LostOwnershipError(fence.run_id)


def stops_of(db: Connection, run_ids: Collection[str]) -> Sequence[tuple[str, int, StopReason | None]]:
    """For each run: its id, its latest attempt, and why it is to stop."""
    query = select(runs.c.run_id, runs.c.attempt, runs.c.stop_reason).where(runs.c.run_id.in_(run_ids))
    return [(run_id, attempt, reason) for run_id, attempt, reason in db.execute(query)]


def active_among(db: Connection, run_ids: Collection[str]) -> set[str]:
    return set(db.scalars(select(runs.c.run_id).where(IS_ACTIVE, runs.c.run_id.in_(run_ids))))


def has_queue(db: Connection, thread_id: str) -> bool:
    return db.execute(_QUEUE, {"thread": thread_id}).first() is not None


def thread_of(db: Connection, run_id: str) -> str:
    """Finds the id of a run's thread, whoever owns it."""
    if thread_id := db.scalar(select(runs.c.thread_id).where(runs.c.run_id == run_id)):
        return str(thread_id)
    raise NotFoundError("Run", run_id)


def of_thread(
    db: Connection,
    owner_id: str,
    thread_id: str,
    *,
    status: RunStatus | None,
    started: bool | None,
    limit: int,
    offset: int,
) -> list[Run]:
    query = select_as(Run, runs).where(runs.c.owner_id == owner_id, runs.c.thread_id == thread_id)
    if status:
        query = query.where(runs.c.status == status)
    if started is not None:
        query = query.where(runs.c.attempt > 0 if started else runs.c.attempt == 0)
    return all_as(Run, db.execute(query.order_by(runs.c.position.desc()).limit(limit).offset(offset)))


def of_owner(
    db: Connection, access: AccessFilter, *, status: RunStatus | None, limit: int, offset: int
) -> list[tuple[Run, str | None]]:
    """Lists the runs on a user's own threads, newest first, each with the title of its thread."""
    query = (
        select_as(Run, runs)
        .add_columns(threads.c.title)
        .join(threads)
        .where(
            runs.c.owner_id == access.user_id,
            access.over(threads),
            threads.c.visibility != Visibility.DELETED,
        )
    )
    if status:
        query = query.where(runs.c.status == status)
    rows = db.execute(query.order_by(runs.c.created_at.desc()).limit(limit).offset(offset))
    return [(Run(*row[:-1]), row[-1]) for row in rows]


def failed_after(db: Connection, thread_id: str, message_ids: Collection[str]) -> dict[str, Json]:
    """For each of the messages at which a run failed: the error of the last such run."""
    query = select(runs.c.failed_after, runs.c.error).where(
        runs.c.thread_id == thread_id, runs.c.failed_after.is_not(None), runs.c.failed_after.in_(message_ids)
    )
    return {
        row.failed_after: row.error
        for row in sorted(db.execute(query.add_columns(runs.c.position)), key=lambda row: row.position)
    }


def latest(db: Connection, thread_id: str) -> Run | None:
    """The run that is executing, or else the last one that did."""
    return first_as(
        Run, db.execute(_STARTED.order_by(runs.c.position.desc()).limit(1), {"thread": thread_id})
    )


def newest_in_line(db: Connection, thread_id: str) -> Run | None:
    """The last run that has had its turn on the thread or is queued for one."""
    return first_as(
        Run, db.execute(_IN_LINE.order_by(runs.c.position.desc()).limit(1), {"thread": thread_id})
    )


def first_from(db: Connection, thread_id: str, position: int) -> Run | None:
    """The first run at or after `position` that has had its turn or is queued for one."""
    query = _IN_LINE.where(runs.c.position >= position)
    return first_as(Run, db.execute(query.order_by(runs.c.position).limit(1), {"thread": thread_id}))


def graph_ids(db: Connection, thread_id: str) -> list[str]:
    return list(db.scalars(select(runs.c.graph_id).where(runs.c.thread_id == thread_id).distinct()))


def forget_checkpoints(db: Connection, thread_id: str) -> None:
    db.execute(runs.update().where(runs.c.thread_id == thread_id).values(checkpoint_id=None))


def active(db: Connection, thread_id: str) -> list[Run]:
    """A thread's unfinished runs in the order in which they execute, with the delayed ones among them."""
    return all_as(Run, db.execute(_ACTIVE, {"thread": thread_id}))


def at_head(db: Connection, run: Run) -> tuple[Run, bool] | None:
    """If it is `run`'s turn: the run with its current status, and whether others wait behind it."""
    queue = db.execute(_QUEUE, {"thread": run.thread_id}).all()
    if not queue or queue[0].run_id != run.run_id:
        return None
    return replace(run, **queue[0]._asdict()), len(queue) > 1


def active_of(db: Connection, *, actor_id: str, owner_id: str | None = None) -> list[Run]:
    """The unfinished runs that a user started, and with `owner_id` also those on that user's threads."""
    is_theirs = or_(runs.c.actor_id == actor_id, runs.c.owner_id == owner_id)
    return all_as(Run, db.execute(_ALL_ACTIVE.where(is_theirs)))


def load_of(db: Connection, actor_id: str, status: RunStatus) -> int | None:
    """Counts the runs that a user started and that have an active `status`. None for a disabled user."""
    count: int | None = db.scalar(_LOAD, {"actor": actor_id, "wanted": status})
    return count


def reserve(db: Connection, run: Run, tokens: int, costs: Json) -> None:
    """Notes what the attempt has spent or is about to, so that other runs count it against a budget."""
    reserved = {"reserved_tokens": tokens, "reserved_costs": costs}
    db.execute(_UPDATE.where(runs.c.attempt == run.attempt), {"id": run.run_id, **reserved})


def count_crash(db: Connection, run: Run, checkpoint_id: str, limit: int) -> int:
    """Notes that the attempt before this one crashed at a checkpoint, and returns how many have done so.

    A newer checkpoint is progress, and the count begins again. But one that has reached `limit` stays, since
    giving a run up writes a checkpoint too.
    """
    columns = select(runs.c.crashes, runs.c.crashed_at_checkpoint).where(runs.c.run_id == run.run_id)
    crashes, earlier_id = db.execute(columns).first() or (0, None)
    count: int = crashes + 1 if earlier_id == checkpoint_id or crashes >= limit else 1
    noted = {"id": run.run_id, "crashes": count, "crashed_at_checkpoint": checkpoint_id}
    db.execute(_UPDATE.where(runs.c.attempt == run.attempt), noted)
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
    """Changes a run, whose thread the caller has locked. A status that cannot come next is refused."""
    if "status" in changes and changes["status"] not in TRANSITIONS.get(run.status, ()):
        raise ConflictError(f"A run cannot go from {run.status} to {changes['status']}.")
    changes["updated_at"] = now()
    if not changes.get("status", run.status).is_active:
        changes["ended_at"] = now()
    # Its attempt is over or starts afresh, and what it spent is in the daily usage by then.
    released = {"reserved_tokens": 0, "reserved_costs": None} if "status" in changes else {}
    db.execute(_UPDATE, {"id": run.run_id, **changes, **released})
    return replace(run, **changes)


def delete(db: Connection, owner_id: str, thread_id: str, run_id: str) -> None:
    run = get(db, owner_id, thread_id, run_id)
    if run.status.is_active:
        raise ConflictError(f"Run '{run_id}' is still {run.status}. Cancel it before you delete it.")
    db.execute(runs.delete().where(runs.c.run_id == run_id))
    note_change(db, owner_id)
