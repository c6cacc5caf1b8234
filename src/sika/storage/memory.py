"""Queries on what is remembered about each user."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, bindparam, select

from sika.errors import ConflictError, NotFoundError
from sika.storage.records import Fact, Memory, now
from sika.storage.sql import all_as, columns_of, lock_name, select_as, upsert
from sika.storage.tables import facts, memory_preferences

_FACTS = (
    select_as(Fact, facts)
    .where(facts.c.owner_id == bindparam("owner"))
    .order_by(facts.c.updated_at.desc(), facts.c.fact_id)
)
_PREFERENCES = select(memory_preferences.c.is_enabled, memory_preferences.c.instructions).where(
    memory_preferences.c.owner_id == bindparam("owner")
)


def of(db: Connection, owner_id: str) -> Memory:
    preferences = db.execute(_PREFERENCES, {"owner": owner_id}).first() or ()
    return Memory(all_as(Fact, db.execute(_FACTS, {"owner": owner_id})), *preferences)


def set_preferences(db: Connection, owner_id: str, **changes: Any) -> None:
    defaults = {"owner_id": owner_id, "is_enabled": True, "instructions": ""}
    if changes:
        upsert(db, memory_preferences, defaults, changes)


def add(db: Connection, owner_id: str, fact: Fact, max_facts: int) -> None:
    lock_name(db, f"memory {owner_id}")
    known = of(db, owner_id).facts
    if any(each.content.casefold() == fact.content.casefold() for each in known):
        raise ConflictError("That is remembered already.").coded("fact_exists")
    _require_room(len(known) + 1, max_facts)
    db.execute(facts.insert(), columns_of(fact) | {"owner_id": owner_id})


def change(db: Connection, owner_id: str, fact_id: str, **changes: Any) -> tuple[Fact, Fact]:
    """Returns the fact as it was, and as it is now."""
    before = delete(db, owner_id, fact_id)
    after = replace(before, updated_at=now(), **changes)
    db.execute(facts.insert(), columns_of(after) | {"owner_id": owner_id})
    return before, after


def delete(db: Connection, owner_id: str, fact_id: str) -> Fact:
    lock_name(db, f"memory {owner_id}")
    doomed = facts.delete().where(facts.c.owner_id == owner_id, facts.c.fact_id == fact_id)
    if found := all_as(Fact, db.execute(doomed.returning(*_FACTS.selected_columns))):
        return found[0]
    raise NotFoundError("Fact", fact_id)


def replace_all(db: Connection, owner_id: str, new: Sequence[Fact], max_facts: int) -> None:
    _require_room(len(new), max_facts)
    lock_name(db, f"memory {owner_id}")
    db.execute(facts.delete().where(facts.c.owner_id == owner_id))
    if new:
        db.execute(facts.insert(), [columns_of(fact) | {"owner_id": owner_id} for fact in new])


def _require_room(count: int, max_facts: int) -> None:
    if count > max_facts:
        raise ConflictError(
            f"The memory holds at most {max_facts} facts (memory.max_facts). Forget some first."
        ).coded("memory_full", limit=max_facts)
