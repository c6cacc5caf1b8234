"""Queries on threads. Each one that a request can reach takes the owner."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, bindparam, or_
from sqlalchemy.exc import IntegrityError

from sika.errors import ConflictError, NotFoundError
from sika.storage.records import Json, Thread, ThreadStatus, TitleSource, Visibility, now
from sika.storage.rows import all_as, columns_of, first_as, select_as
from sika.storage.sqltypes import contains
from sika.storage.tables import threads

_BY_ID = select_as(Thread, threads).where(threads.c.thread_id == bindparam("id"))
_LOCK = _BY_ID.with_for_update()
_OWNED = _BY_ID.where(threads.c.owner_id == bindparam("owner"), threads.c.visibility == Visibility.LISTED)
_LOCK_OWNED = _OWNED.with_for_update()
_TITLE = _BY_ID.with_only_columns(threads.c.title)
_INSERT = threads.insert()
_UPDATE = threads.update().where(threads.c.thread_id == bindparam("id"))


def create(
    db: Connection,
    owner_id: str,
    thread_id: str | None,
    metadata: Json,
    *,
    reuse: bool = False,
    visibility: Visibility = Visibility.LISTED,
) -> Thread:
    existing = lock_by_id(db, thread_id) if thread_id else None
    if existing and existing.owner_id != owner_id:
        raise NotFoundError("Thread", existing.thread_id)
    if existing and reuse and existing.visibility is Visibility.LISTED:
        return existing
    created = now()
    thread = Thread(
        thread_id=thread_id or str(uuid4()),
        owner_id=owner_id,
        visibility=visibility,
        status=ThreadStatus.IDLE,
        graph_id=None,
        metadata=metadata,
        paused=False,
        interrupts={},
        run_count=0,
        created_at=created,
        updated_at=created,
    )
    try:
        db.execute(_INSERT, columns_of(thread))
    except IntegrityError:
        raise ConflictError(f"thread_id: a thread '{thread_id}' already exists.") from None
    return thread


def require_not_anothers(db: Connection, owner_id: str, thread_id: str) -> None:
    """For requests that may name a thread that does not exist yet."""
    thread = first_as(Thread, db.execute(_BY_ID, {"id": thread_id}))
    if thread and thread.owner_id != owner_id:
        raise NotFoundError("Thread", thread_id)


def get(db: Connection, owner_id: str, thread_id: str, *, lock: bool = False) -> Thread:
    found = db.execute(_LOCK_OWNED if lock else _OWNED, {"owner": owner_id, "id": thread_id})
    if thread := first_as(Thread, found):
        return thread
    raise NotFoundError("Thread", thread_id)


def lock_by_id(db: Connection, thread_id: str) -> Thread | None:
    """Every transaction that changes a thread's runs takes this lock first, which puts them in one order."""
    return first_as(Thread, db.execute(_LOCK, {"id": thread_id}))


def lock(db: Connection, thread_id: str) -> None:
    # On SQLite every write transaction already has the whole file to itself.
    if db.dialect.name != "sqlite":
        lock_by_id(db, thread_id)


def update(db: Connection, thread: Thread, **changes: Any) -> Thread:
    changes["updated_at"] = now()
    db.execute(_UPDATE, {"id": thread.thread_id, **changes})
    return replace(thread, **changes)


def patch(db: Connection, owner_id: str, thread_id: str, metadata: Json, title: str | None) -> Thread:
    thread = get(db, owner_id, thread_id, lock=True)
    renamed = {"title": title, "title_source": TitleSource.USER} if title else {}
    return update(db, thread, metadata=thread.metadata | metadata, **renamed)


def offer_title(db: Connection, thread_id: str, title: str, source: TitleSource) -> None:
    db.execute(
        _UPDATE.where(threads.c.title_source <= source),
        {"id": thread_id, "title": title, "title_source": source},
    )


def title_of(db: Connection, thread_id: str) -> str | None:
    title: str | None = db.scalar(_TITLE, {"id": thread_id})
    return title


def search(
    db: Connection,
    owner_id: str,
    *,
    ids: Sequence[str] | None,
    status: ThreadStatus | None,
    metadata: Json | None,
    sort_by: str,
    descending: bool,
    limit: int,
    offset: int,
) -> list[Thread]:
    query = select_as(Thread, threads).where(
        threads.c.owner_id == owner_id, threads.c.visibility == Visibility.LISTED
    )
    if ids is not None:
        query = query.where(threads.c.thread_id.in_(ids))
    if status:
        query = query.where(threads.c.status == status)
    if metadata:
        query = query.where(contains(threads.c.metadata, metadata))
    order = threads.c[sort_by].desc() if descending else threads.c[sort_by]
    return all_as(Thread, db.execute(query.order_by(order, threads.c.thread_id).limit(limit).offset(offset)))


def disposable(db: Connection, temporary_before: datetime) -> list[Thread]:
    """Deleted threads whose removal was cut short, and temporary ones that nobody can still be reading."""
    expired = (threads.c.visibility == Visibility.TEMPORARY) & (threads.c.updated_at < temporary_before)
    query = select_as(Thread, threads).where(
        or_(threads.c.visibility == Visibility.DELETED, expired), threads.c.status != ThreadStatus.BUSY
    )
    return all_as(Thread, db.execute(query))


def mark_all_deleted(db: Connection, owner_id: str) -> list[Thread]:
    of_owner = threads.c.owner_id == owner_id
    db.execute(threads.update().where(of_owner).values(visibility=Visibility.DELETED))
    return all_as(Thread, db.execute(select_as(Thread, threads).where(of_owner)))


def is_disposable(db: Connection, thread_id: str) -> bool:
    thread = first_as(Thread, db.execute(_BY_ID, {"id": thread_id}))
    return thread is not None and thread.visibility is not Visibility.LISTED


def erase(db: Connection, thread_id: str) -> None:
    db.execute(threads.delete().where(threads.c.thread_id == thread_id))
