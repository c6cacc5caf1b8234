"""Marks for the tool calls that a run has started."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select

from sika.errors import LostOwnershipError
from sika.storage.records import Fence
from sika.storage.runs import require_current
from sika.storage.tables import IS_ACTIVE, runs, started_calls

_RUN = (
    select(runs.c.owner_id, runs.c.attempt)
    .where(runs.c.run_id == bindparam("run"))
    .with_for_update(read=True)
)
_INSERT = started_calls.insert().returning(started_calls.c.mark_id)


def start(
    db: Connection, fence: Fence, task_id: str, call_id: str, digest: str, answered: Collection[str]
) -> int | None:
    """Mark a call, and return the mark's id. None if an earlier attempt began it and left no result.

    Calls are matched by `digest`, since a model that has to be asked again gives them new ids.
    """
    run_id = fence.run_id
    owner_id, attempt = db.execute(_RUN, {"run": run_id}).one()
    if attempt != fence.attempt:
        raise LostOwnershipError(run_id)
    if attempt > 1:
        marks = started_calls.c
        earlier = select(marks.mark_id, marks.call_id).where(
            marks.run_id == run_id, marks.digest == digest, marks.attempt < attempt
        )
        for mark_id, earlier_id in db.execute(earlier.order_by(marks.mark_id.desc())).all():
            if earlier_id == call_id or earlier_id not in answered:
                db.execute(
                    started_calls.update()
                    .where(marks.mark_id == mark_id)
                    .values(attempt=attempt, call_id=call_id, task_id=task_id)
                )
                return None
    row = {"run_id": run_id, "owner_id": owner_id, "attempt": attempt, "call_id": call_id, "digest": digest}
    return int(db.execute(_INSERT, row | {"task_id": task_id}).scalar_one())


def started_tasks(db: Connection, run_id: str) -> set[str]:
    return set(db.scalars(select(started_calls.c.task_id).where(started_calls.c.run_id == run_id)))


def forget(db: Connection, fence: Fence, mark_id: int) -> None:
    require_current(db, fence)
    db.execute(started_calls.delete().where(started_calls.c.mark_id == mark_id))


def forget_finished(db: Connection) -> None:
    db.execute(
        started_calls.delete().where(started_calls.c.run_id.not_in(select(runs.c.run_id).where(IS_ACTIVE)))
    )
