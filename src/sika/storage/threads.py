"""Queries on threads. Each one that a request can reach takes the owner, or an access filter."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, and_, bindparam, exists, or_, select
from sqlalchemy.exc import IntegrityError

from sika.errors import ConflictError, NotFoundError
from sika.storage.access import AccessFilter
from sika.storage.metadata import require_small
from sika.storage.records import TRANSITIONS, Json, Thread, ThreadStatus, TitleSource, Visibility, now
from sika.storage.sql import Query, all_as, columns_of, contains, first_as, lock_name, note_change, select_as
from sika.storage.tables import crons, jobs, runs, threads
from sika.storage.tables.shares import shares

_BY_ID = select_as(Thread, threads).where(threads.c.thread_id == bindparam("id"))
_LOCK = _BY_ID.with_for_update(key_share=True)
_OWNED = _BY_ID.where(threads.c.owner_id == bindparam("owner"), threads.c.visibility == Visibility.LISTED)
_LOCK_OWNED = _OWNED.with_for_update(key_share=True)
_TITLE = _BY_ID.with_only_columns(threads.c.title)
_HAS_WORK_LEFT = or_(
    exists().where(runs.c.thread_id == threads.c.thread_id, runs.c.status.in_(TRANSITIONS)),
    exists().where(jobs.c.thread_id == threads.c.thread_id),
)
_HAS_CRON = exists().where(crons.c.thread_id == threads.c.thread_id)
_INSERT = threads.insert()
_UPDATE = (
    threads.update().where(threads.c.thread_id == bindparam("id")).values(unindexed=threads.c.unindexed + 1)
)


def create(
    db: Connection,
    owner_id: str,
    thread_id: str | None,
    metadata: Json,
    *,
    reuse: bool = False,
    visibility: Visibility = Visibility.LISTED,
    ttl: Json | None = None,
) -> Thread:
    require_small(metadata)
    if thread_id:
        lock_name(db, f"thread {thread_id}")
    existing = lock_by_id(db, thread_id) if thread_id else None
    if existing and existing.owner_id != owner_id:
        raise NotFoundError("Thread", existing.thread_id)
    if existing and reuse and existing.visibility is Visibility.LISTED:
        return existing
    stamps: Json = dict.fromkeys(("created_at", "updated_at"), now()) | expiring(ttl)
    thread = Thread(thread_id or str(uuid4()), owner_id, metadata, visibility, **stamps)
    try:
        db.execute(_INSERT, columns_of(thread))
    except IntegrityError:
        raise ConflictError(f"thread_id: a thread '{thread_id}' already exists.") from None
    return thread


def require_not_anothers(db: Connection, owner_id: str, thread_id: str) -> None:
    """Raises if the id is that of another user's thread. The thread need not exist yet."""
    thread = by_id(db, thread_id)
    if thread and thread.owner_id != owner_id:
        raise NotFoundError("Thread", thread_id)


def by_id(db: Connection, thread_id: str) -> Thread | None:
    return first_as(Thread, db.execute(_BY_ID, {"id": thread_id}))


def is_taken(db: Connection, thread_id: str) -> bool:
    return db.execute(_TITLE, {"id": thread_id}).first() is not None


def find(db: Connection, owner_id: str, thread_id: str) -> Thread | None:
    return first_as(Thread, db.execute(_OWNED, {"owner": owner_id, "id": thread_id}))


def get(db: Connection, owner_id: str, thread_id: str, *, lock: bool = False) -> Thread:
    found = db.execute(_LOCK_OWNED if lock else _OWNED, {"owner": owner_id, "id": thread_id})
    if thread := first_as(Thread, found):
        return thread
    raise NotFoundError("Thread", thread_id)


def lock_by_id(db: Connection, thread_id: str) -> Thread | None:
    """Locks a thread's row and returns it.

    Every transaction that changes a thread's runs takes this lock first, which puts them in one order.
    """
    return first_as(Thread, db.execute(_LOCK, {"id": thread_id}))


def lock(db: Connection, thread_id: str) -> None:
    # On SQLite every write transaction already has the whole file to itself.
    if db.dialect.name != "sqlite":
        lock_by_id(db, thread_id)


def update(db: Connection, thread: Thread, **changes: Any) -> Thread:
    changes["updated_at"] = now()
    db.execute(_UPDATE, {"id": thread.thread_id, **changes})
    note_change(db, thread.owner_id)
    return replace(thread, **changes)


def patch(
    db: Connection, owner_id: str, thread_id: str, metadata: Json, title: str | None, ttl: Json | None = None
) -> Thread:
    thread = get(db, owner_id, thread_id, lock=True)
    require_small(thread.metadata | metadata, thread.metadata)
    renamed = {"title": title, "title_source": TitleSource.USER} if title else {}
    return update(db, thread, metadata=thread.metadata | metadata, **renamed, **expiring(ttl))


def offer_title(db: Connection, thread_id: str, title: str, source: TitleSource) -> None:
    """Sets the title, unless the present one comes from a source that ranks higher."""
    offer = _UPDATE.where(threads.c.title_source <= source).returning(threads.c.owner_id)
    if owner_id := db.scalar(offer, {"id": thread_id, "title": title, "title_source": source}):
        note_change(db, owner_id)


def mark_unindexed(db: Connection, thread_id: str) -> None:
    """Tells the search index of a change to the thread's files. Every other update does so by itself."""
    db.execute(_UPDATE, {"id": thread_id})


def title_of(db: Connection, thread_id: str) -> str | None:
    title: str | None = db.scalar(_TITLE, {"id": thread_id})
    return title


def matching(
    access: AccessFilter,
    *,
    ids: Sequence[str] | None = None,
    status: ThreadStatus | None = None,
    metadata: Json | None = None,
    in_title: str | None = None,
) -> Query:
    require_small(metadata or {})
    query = select_as(Thread, threads).where(access.over(threads), threads.c.visibility == Visibility.LISTED)
    if ids is not None:
        query = query.where(threads.c.thread_id.in_(ids))
    if status:
        query = query.where(threads.c.status == status)
    if in_title:
        query = query.where(threads.c.title.icontains(in_title, autoescape=True))
    return query.where(contains(threads.c.metadata, metadata)) if metadata else query


def expiring(ttl: Json | None) -> Json:
    """The columns of a thread that is to expire `ttl["ttl"]` minutes from now, or never."""
    if ttl and ttl["ttl"] is None:
        return {"ttl": None, "expires_at": None}
    return {"ttl": ttl, "expires_at": now() + timedelta(minutes=ttl["ttl"])} if ttl else {}


def expired(db: Connection) -> list[Thread]:
    is_over = and_(threads.c.expires_at.is_not(None), threads.c.expires_at < now())
    query = select_as(Thread, threads).where(
        is_over, threads.c.visibility == Visibility.LISTED, ~_HAS_WORK_LEFT
    )
    return all_as(Thread, db.execute(query))


def never_expire(db: Connection, thread_id: str) -> None:
    db.execute(_UPDATE, {"id": thread_id, "ttl": None, "expires_at": None})


def disposable(db: Connection, temporary_before: datetime) -> list[Thread]:
    """Deleted threads whose removal was cut short, and temporary ones that nobody can still be reading."""
    stale = (threads.c.visibility == Visibility.TEMPORARY) & (threads.c.updated_at < temporary_before)
    query = select_as(Thread, threads).where(
        or_(threads.c.visibility == Visibility.DELETED, stale & ~_HAS_WORK_LEFT),
        threads.c.status != ThreadStatus.BUSY,
    )
    return all_as(Thread, db.execute(query))


def of_owner(db: Connection, owner_id: str) -> list[Thread]:
    """Lists all of a user's threads, with the temporary and the deleted ones."""
    return all_as(Thread, db.execute(select_as(Thread, threads).where(threads.c.owner_id == owner_id)))


def is_disposable(db: Connection, thread_id: str) -> bool:
    thread = by_id(db, thread_id)
    return thread is not None and thread.visibility is not Visibility.LISTED


def erase(db: Connection, thread_id: str) -> None:
    db.execute(threads.delete().where(threads.c.thread_id == thread_id))


def _is_idle_since(cutoff: datetime) -> ColumnElement[bool]:
    return and_(threads.c.visibility == Visibility.LISTED, threads.c.updated_at < cutoff, ~_HAS_WORK_LEFT)


def _is_deletable(cutoff: datetime) -> ColumnElement[bool]:
    has_new_link = exists().where(shares.c.thread_id == threads.c.thread_id, shares.c.created_at >= cutoff)
    return and_(_is_idle_since(cutoff), threads.c.expires_at.is_(None), ~_HAS_CRON, ~has_new_link)


def deletable(db: Connection, cutoff: datetime, limit: int) -> list[str]:
    """Finds those that retention may delete: idle since `cutoff`, with no cron, expiry or newer link."""
    return list(db.scalars(select(threads.c.thread_id).where(_is_deletable(cutoff)).limit(limit)))


def mark_old_deleted(db: Connection, thread_ids: list[str], cutoff: datetime) -> int:
    """Marks those of the threads as deleted that are still old. One may have been used since it was found."""
    still_old = threads.update().where(threads.c.thread_id.in_(thread_ids), _is_deletable(cutoff))
    return db.execute(still_old.values(visibility=Visibility.DELETED)).rowcount


def prunable(db: Connection, cutoff: datetime, after: Thread | None, limit: int) -> list[Thread]:
    """Finds the threads that have been idle since `cutoff`, the longest idle first."""
    changed, thread_id = threads.c.updated_at, threads.c.thread_id
    query = select_as(Thread, threads).where(_is_idle_since(cutoff), threads.c.graph_id.is_not(None))
    if after:
        query = query.where(
            or_(changed > after.updated_at, and_(changed == after.updated_at, thread_id > after.thread_id))
        )
    return all_as(Thread, db.execute(query.order_by(changed, thread_id).limit(limit)))
