"""Queries on what users think of runs. The owner of a feedback is the user who gave it."""

from collections.abc import Collection
from dataclasses import replace
from uuid import uuid4

from sqlalchemy import Connection

from sika.errors import NotFoundError
from sika.storage import runs
from sika.storage.records import Feedback, Run, now
from sika.storage.sql import all_as, columns_of, select_as
from sika.storage.tables import feedback


def give(
    db: Connection, user_id: str, run: Run, rating: int, comment: str | None, message_id: str | None
) -> Feedback:
    """Stores a user's opinion of a run, or of one message in it, in place of their earlier one."""
    runs.get(db, run.owner_id, run.thread_id, run.run_id)
    given = Feedback(str(uuid4()), run.run_id, run.thread_id, user_id, message_id, rating, comment, now())
    for old in of_runs(db, [run.run_id], user_id):
        if old.message_id == message_id:
            db.execute(feedback.delete().where(feedback.c.feedback_id == old.feedback_id))
            given = replace(given, feedback_id=old.feedback_id)
    db.execute(feedback.insert(), columns_of(given))
    return given


def of_runs(db: Connection, run_ids: Collection[str], user_id: str | None = None) -> list[Feedback]:
    """Lists one user's feedback on some runs, or everyone's."""
    query = select_as(Feedback, feedback).where(feedback.c.run_id.in_(run_ids))
    if user_id:
        query = query.where(feedback.c.owner_id == user_id)
    return all_as(Feedback, db.execute(query.order_by(feedback.c.created_at)))


def of_thread(db: Connection, thread_id: str, user_id: str) -> list[Feedback]:
    query = select_as(Feedback, feedback).where(
        feedback.c.thread_id == thread_id, feedback.c.owner_id == user_id
    )
    return all_as(Feedback, db.execute(query.order_by(feedback.c.created_at)))


def delete(db: Connection, user_id: str, run_id: str, feedback_id: str | None) -> None:
    """Deletes one feedback of a user's on a run, or all of them."""
    query = feedback.delete().where(feedback.c.run_id == run_id, feedback.c.owner_id == user_id)
    if not db.execute(query.where(feedback.c.feedback_id == feedback_id) if feedback_id else query).rowcount:
        raise NotFoundError("Feedback", feedback_id or run_id)
