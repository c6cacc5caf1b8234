"""Queries on what users think of runs."""

from collections.abc import Collection
from dataclasses import replace
from uuid import uuid4

from sqlalchemy import Connection

from sika.errors import NotFoundError
from sika.storage import runs
from sika.storage.records import Feedback, now
from sika.storage.sql import all_as, columns_of, select_as
from sika.storage.tables import feedback


def give(
    db: Connection,
    owner_id: str,
    thread_id: str,
    run_id: str,
    rating: int,
    comment: str | None,
    message_id: str | None,
) -> Feedback:
    """A user has one opinion of a run, or of each message in it, so a new one takes the place of the old."""
    given = Feedback(str(uuid4()), run_id, thread_id, owner_id, message_id, rating, comment, now())
    for old in of_run(db, owner_id, thread_id, run_id):
        if old.message_id == message_id:
            db.execute(feedback.delete().where(feedback.c.feedback_id == old.feedback_id))
            given = replace(given, feedback_id=old.feedback_id)
    db.execute(feedback.insert(), columns_of(given))
    return given


def of_run(db: Connection, owner_id: str, thread_id: str | None, run_id: str) -> list[Feedback]:
    runs.get(db, owner_id, thread_id, run_id)
    return of_runs(db, owner_id, [run_id])


def of_runs(db: Connection, owner_id: str, run_ids: Collection[str]) -> list[Feedback]:
    query = select_as(Feedback, feedback).where(
        feedback.c.owner_id == owner_id, feedback.c.run_id.in_(run_ids)
    )
    return all_as(Feedback, db.execute(query.order_by(feedback.c.created_at)))


def delete(db: Connection, owner_id: str, thread_id: str, run_id: str, feedback_id: str | None) -> None:
    """One entry, or all of the run's."""
    ids = [
        given.feedback_id
        for given in of_run(db, owner_id, thread_id, run_id)
        if feedback_id in (None, given.feedback_id)
    ]
    if not ids:
        raise NotFoundError("Feedback", feedback_id or run_id)
    db.execute(feedback.delete().where(feedback.c.feedback_id.in_(ids)))
