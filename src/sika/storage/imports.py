"""Queries for `sika import`: its record of what is done, and rows that keep the times they came with."""

import hashlib
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from sika.storage.records import Feedback
from sika.storage.sql import columns_of, upsert
from sika.storage.tables import feedback, messages, threads
from sika.storage.tables.imports import imported_items


def recorded(db: Connection, key: str) -> str | None:
    """Returns the value that an item was recorded with, or None if it has never been imported."""
    value: str | None = db.scalar(
        select(imported_items.c.value).where(imported_items.c.digest == _digest(key))
    )
    return value


def record(db: Connection, key: str, value: str) -> None:
    upsert(db, imported_items, {"digest": _digest(key)}, {"value": value})


def set_thread(db: Connection, thread_id: str, **columns: Any) -> None:
    """Sets a thread's columns, with `updated_at` among them, and has it indexed for search."""
    changes = columns | {"unindexed": threads.c.unindexed + 1}
    db.execute(threads.update().where(threads.c.thread_id == thread_id).values(changes))


def date_messages(db: Connection, thread_id: str, seqs: range, run_id: str, created_at: datetime) -> None:
    rows = messages.update().where(
        messages.c.thread_id == thread_id, messages.c.seq >= seqs.start, messages.c.seq < seqs.stop
    )
    db.execute(rows.values(run_id=run_id, created_at=created_at))


def add_feedback(db: Connection, given: Feedback) -> None:
    db.execute(feedback.insert(), columns_of(given))


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
