"""Queries for the threads that have not changed for a long time."""

from datetime import datetime

from sqlalchemy import ColumnElement, Connection, and_, exists, or_, select

from sika.storage.records import Thread, Visibility
from sika.storage.rows import all_as, select_as
from sika.storage.tables import crons, threads
from sika.storage.threads import HAS_WORK_LEFT

_HAS_CRON = exists().where(crons.c.thread_id == threads.c.thread_id)


def _is_idle_since(cutoff: datetime) -> ColumnElement[bool]:
    return and_(threads.c.visibility == Visibility.LISTED, threads.c.updated_at < cutoff, ~HAS_WORK_LEFT)


def _is_deletable(cutoff: datetime) -> ColumnElement[bool]:
    return and_(_is_idle_since(cutoff), threads.c.expires_at.is_(None), ~_HAS_CRON)


def deletable(db: Connection, cutoff: datetime, limit: int) -> list[str]:
    return list(db.scalars(select(threads.c.thread_id).where(_is_deletable(cutoff)).limit(limit)))


def mark_deleted(db: Connection, thread_ids: list[str], cutoff: datetime) -> int:
    """Asks again in the same statement, since a thread may have been used after it was found."""
    still_old = threads.update().where(threads.c.thread_id.in_(thread_ids), _is_deletable(cutoff))
    return db.execute(still_old.values(visibility=Visibility.DELETED)).rowcount


def prunable(db: Connection, cutoff: datetime, after: Thread | None, limit: int) -> list[Thread]:
    """The longest idle first."""
    changed, thread_id = threads.c.updated_at, threads.c.thread_id
    query = select_as(Thread, threads).where(_is_idle_since(cutoff), threads.c.graph_id.is_not(None))
    if after:
        query = query.where(
            or_(changed > after.updated_at, and_(changed == after.updated_at, thread_id > after.thread_id))
        )
    return all_as(Thread, db.execute(query.order_by(changed, thread_id).limit(limit)))
