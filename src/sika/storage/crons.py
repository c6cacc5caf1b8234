"""Queries on crons."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, func, select

from sika.errors import LimitError, NotFoundError, SikaError
from sika.storage.access import AccessFilter
from sika.storage.metadata import require_small
from sika.storage.records import Cron, Json, RunSummary, Visibility, now
from sika.storage.sql import Query, all_as, columns_of, contains, count, first_as, select_as
from sika.storage.tables import crons, runs, threads

MAX_PER_USER = 200


def add(db: Connection, cron: Cron) -> Cron:
    if count(db, matching(AccessFilter(cron.owner_id))) >= MAX_PER_USER:
        raise LimitError(f"A user can have {MAX_PER_USER} crons. Delete one first.").coded(
            "too_many_crons", limit=MAX_PER_USER
        )
    require_small(cron.metadata | {"cron_id": cron.cron_id})  # as each of its runs will have it
    db.execute(crons.insert(), columns_of(cron))
    return cron


def get(db: Connection, owner_id: str, cron_id: str, *, lock: bool = False) -> Cron:
    query = matching(AccessFilter(owner_id)).where(crons.c.cron_id == cron_id)
    if cron := first_as(Cron, db.execute(query.with_for_update() if lock else query)):
        return cron
    raise NotFoundError("Cron", cron_id)


def by_id(db: Connection, cron_id: str) -> Cron | None:
    return first_as(Cron, db.execute(select_as(Cron, crons).where(crons.c.cron_id == cron_id)))


def matching(
    access: AccessFilter,
    *,
    assistant_id: str | None = None,
    thread_id: str | None = None,
    enabled: bool | None = None,
    metadata: Json | None = None,
) -> Query:
    given = {"assistant_id": assistant_id, "thread_id": thread_id, "enabled": enabled}
    query = select_as(Cron, crons).where(
        access.over(crons), *(crons.c[name] == value for name, value in given.items() if value is not None)
    )
    return query.where(contains(crons.c.metadata, metadata)) if metadata else query


def due(db: Connection) -> list[Cron]:
    return all_as(Cron, db.execute(select_as(Cron, crons).where(crons.c.next_run_date <= now())))


def count_by_assistant(db: Connection, assistant_ids: Collection[str]) -> dict[str, int]:
    """Counts the crons of all users. An assistant that has none is left out."""
    query = select(crons.c.assistant_id, func.count()).where(crons.c.assistant_id.in_(assistant_ids))
    return {row[0]: row[1] for row in db.execute(query.group_by(crons.c.assistant_id))}


def last_runs(db: Connection, cron_ids: Collection[str]) -> dict[str, RunSummary]:
    """Finds the run that each cron started last, unless that has been deleted."""
    query = (
        select_as(RunSummary, runs)
        .add_columns(crons.c.cron_id)
        .join_from(crons, runs, runs.c.run_id == crons.c.last_run_id)
        .join(threads, threads.c.thread_id == runs.c.thread_id)
        .where(crons.c.cron_id.in_(cron_ids), threads.c.visibility != Visibility.DELETED)
    )
    return {row[-1]: RunSummary(*row[:-1]) for row in db.execute(query)}


def latest_timezone(db: Connection, owner_id: str) -> str | None:
    """Finds the zone of the cron that a user saved last. UTC is the default, and so says nothing of them."""
    query = select(crons.c.timezone).where(crons.c.owner_id == owner_id, crons.c.timezone != "UTC")
    zone: str | None = db.scalar(query.order_by(crons.c.updated_at.desc()).limit(1))
    return zone


def note_delivery(db: Connection, cron_id: str, error: SikaError | None) -> None:
    """Notes why a result was not sent, or that it was. A cron that no longer delivers keeps its reason."""
    delivering = crons.update().where(crons.c.cron_id == cron_id, crons.c.deliver_to.is_not(None))
    db.execute(delivering.values(delivery_error=error and {"code": error.code, "message": str(error)}))


def stop_delivery(db: Connection, link_id: str) -> None:
    """Has the crons that deliver to a removed link go on without it, and notes that as the reason."""
    reason = {"code": "link_removed", "message": "The link to the chat app was removed."}
    stopped = {"deliver_to": None, "delivery_error": reason}
    db.execute(crons.update().where(crons.c.deliver_to == link_id).values(stopped))


def move_delivery(db: Connection, old_link_id: str, new_link_id: str) -> None:
    db.execute(crons.update().where(crons.c.deliver_to == old_link_id).values(deliver_to=new_link_id))


def error_columns(error: SikaError | None) -> Json:
    """Gives the changes that note an error on a cron, or clear it."""
    return {
        "last_error": error and str(error),
        "last_error_code": error and error.code,
        "last_error_params": error and dict(error.params),
    }


def pause_orphans(db: Connection, assistant_id: str) -> None:
    """Pauses every user's crons of an assistant that has been deleted, and notes that as the reason."""
    reason = SikaError("Its assistant was deleted, so it is paused.").coded("assistant_deleted")
    paused = {"enabled": False, "next_run_date": None, "updated_at": now(), **error_columns(reason)}
    db.execute(crons.update().where(crons.c.assistant_id == assistant_id).values(paused))


def update(db: Connection, cron: Cron, **changes: Any) -> Cron:
    stamp = {"cron_id": cron.cron_id}
    require_small(changes.get("metadata", {}) | stamp, cron.metadata | stamp)
    db.execute(crons.update().where(crons.c.cron_id == cron.cron_id).values(changes))
    return replace(cron, **changes)


def delete(db: Connection, owner_id: str, cron_id: str) -> None:
    db.execute(crons.delete().where(crons.c.cron_id == get(db, owner_id, cron_id, lock=True).cron_id))
