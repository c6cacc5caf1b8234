"""Queries on all that one user owns, and on giving it to another."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from sika.errors import ConflictError, SikaError
from sika.storage import crons as cron_queries
from sika.storage import indexing
from sika.storage import projects as project_queries
from sika.storage import threads as thread_queries
from sika.storage.records import Assistant, Cron, Json, Project, Thread, ThreadStatus, Visibility
from sika.storage.sql import all_as, note_change, select_as
from sika.storage.tables import assistants, crons, messages, project_members, projects, runs, threads


@dataclass(frozen=True)
class Work:
    threads: list[Thread]  # but for temporary ones
    projects: list[Project]
    assistants: list[Assistant]
    crons: list[Cron]


def work_of(db: Connection, owner_id: str) -> Work:
    owned = thread_queries.of_owner(db, owner_id)
    return Work(
        [thread for thread in owned if thread.visibility is Visibility.LISTED and not thread.is_temporary],
        [project for project in project_queries.readable(db, owner_id) if project.owner_id == owner_id],
        all_as(
            Assistant, db.execute(select_as(Assistant, assistants).where(assistants.c.owner_id == owner_id))
        ),
        all_as(Cron, db.execute(select_as(Cron, crons).where(crons.c.owner_id == owner_id))),
    )


def give_thread(db: Connection, seen: Thread, heir_id: str) -> bool:
    """Gives away an idle thread with its runs, messages and schedules. False if it is gone by now."""
    thread = thread_queries.lock_by_id(db, seen.thread_id)
    if not thread or (thread.owner_id, thread.visibility) != (seen.owner_id, Visibility.LISTED):
        return False
    if thread.status is ThreadStatus.BUSY:
        problem = f"Thread '{thread.thread_id}' has a new run. Disable its user, and transfer the rest."
        raise ConflictError(problem).coded("user_still_working")
    for table in (runs, messages):
        db.execute(table.update().where(table.c.thread_id == thread.thread_id).values(owner_id=heir_id))
    db.execute(crons.update().where(crons.c.thread_id == thread.thread_id).values(_as_handed_on(heir_id)))
    indexing.forget_thread(db, thread.thread_id)
    given = {"owner_id": heir_id, "unindexed": threads.c.unindexed + 1}
    db.execute(threads.update().where(threads.c.thread_id == thread.thread_id).values(given))
    for user_id in (thread.owner_id, heir_id):
        note_change(db, user_id)
    return True


def give_project(db: Connection, project: Project, heir_id: str) -> bool:
    project_queries.unshare(db, project.project_id, heir_id)
    is_it = (projects.c.project_id == project.project_id) & (projects.c.owner_id == project.owner_id)
    return bool(db.execute(projects.update().where(is_it).values(owner_id=heir_id)).rowcount)


def give_crons(db: Connection, owner_id: str, heir_id: str) -> None:
    """Gives away those that are bound to no thread."""
    own = crons.update().where(crons.c.owner_id == owner_id, crons.c.thread_id.is_(None))
    db.execute(own.values(_as_handed_on(heir_id)))


def shared_project_ids(db: Connection, owner_id: str) -> set[str]:
    query = select(project_members.c.project_id).join(projects).where(projects.c.owner_id == owner_id)
    return set(db.scalars(query))


def _as_handed_on(heir_id: str) -> Json:
    """A schedule is paused, since it would spend its new owner's budget and use their credentials.

    It delivers nowhere, since the chat that it delivered to is the earlier owner's.
    """
    reason = SikaError("It was handed on to you, so it is paused.").coded("schedule_handed_on")
    paused = {"enabled": False, "next_run_date": None, **cron_queries.error_columns(reason)}
    undelivered = {"deliver_to": None, "delivery_error": None}
    return paused | undelivered | {"owner_id": heir_id, "actor_id": heir_id, "actor_claims": None}
