"""Queries on crons."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from sika.errors import LimitError, NotFoundError
from sika.storage.access import AccessFilter
from sika.storage.records import Cron, Json, now
from sika.storage.sql import Query, all_as, columns_of, contains, count, first_as, select_as
from sika.storage.tables import crons

MAX_PER_USER = 200


def add(db: Connection, cron: Cron) -> Cron:
    if count(db, matching(AccessFilter(cron.owner_id))) >= MAX_PER_USER:
        raise LimitError(f"A user can have {MAX_PER_USER} crons. Delete one first.")
    db.execute(crons.insert(), columns_of(cron))
    return cron


def get(db: Connection, owner_id: str, cron_id: str, *, lock: bool = False) -> Cron:
    query = matching(AccessFilter(owner_id)).where(crons.c.cron_id == cron_id)
    if cron := first_as(Cron, db.execute(query.with_for_update() if lock else query)):
        return cron
    raise NotFoundError("Cron", cron_id)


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


def update(db: Connection, cron: Cron, **changes: Any) -> Cron:
    db.execute(crons.update().where(crons.c.cron_id == cron.cron_id).values(changes))
    return replace(cron, **changes)


def delete(db: Connection, owner_id: str, cron_id: str) -> None:
    db.execute(crons.delete().where(crons.c.cron_id == get(db, owner_id, cron_id, lock=True).cron_id))
