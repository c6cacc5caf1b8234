"""Queries on the branches that a thread has left. `runtime.threads.branches` says when it leaves one."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import ColumnElement, Connection, and_, func, select

from sika.storage.records import Branch
from sika.storage.sql import all_as, columns_of, first_as, select_as
from sika.storage.tables import branches


def _is(thread_id: str, parent_id: str, message_id: str) -> ColumnElement[bool]:
    return and_(
        branches.c.thread_id == thread_id,
        branches.c.parent_id == parent_id,
        branches.c.message_id == message_id,
    )


def find(db: Connection, thread_id: str, parent_id: str, message_id: str) -> Branch | None:
    return first_as(
        Branch, db.execute(select_as(Branch, branches).where(_is(thread_id, parent_id, message_id)))
    )


def starts(db: Connection, thread_id: str) -> Sequence[tuple[str, str]]:
    """Lists the ids of each branch's parent and first message, oldest branch first."""
    query = select(branches.c.parent_id, branches.c.message_id).where(branches.c.thread_id == thread_id)
    return [
        (parent_id, message_id) for parent_id, message_id in db.execute(query.order_by(branches.c.position))
    ]


def save(db: Connection, branch: Branch) -> None:
    """Stores a branch of a locked thread. One that was left before keeps its position."""
    changes = {name: value for name, value in columns_of(branch).items() if name != "position"}
    known = branches.update().where(_is(branch.thread_id, branch.parent_id, branch.message_id))
    if not db.execute(known.values(changes)).rowcount:
        last = db.scalar(
            select(func.max(branches.c.position)).where(branches.c.thread_id == branch.thread_id)
        )
        db.execute(branches.insert(), changes | {"position": (last or 0) + 1})


def copy(db: Connection, source_id: str, target_id: str) -> None:
    """Copies a thread's branches, without the ids of its runs."""
    query = select_as(Branch, branches).where(branches.c.thread_id == source_id)
    for branch in all_as(Branch, db.execute(query)):
        messages = [message | {"run_id": None} for message in branch.messages]
        db.execute(branches.insert(), columns_of(replace(branch, thread_id=target_id, messages=messages)))


def forget(db: Connection, thread_id: str) -> None:
    db.execute(branches.delete().where(branches.c.thread_id == thread_id))
