"""Queries on users' skills: which are shared with whom, and how each user has switched them."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, exists, or_, select

from sika.storage import grants
from sika.storage.grants import Subject
from sika.storage.sql import all_as, select_as, upsert
from sika.storage.tables import users
from sika.storage.tables.grants import skill_grants
from sika.storage.tables.grants import skill_switches as switches


@dataclass(frozen=True, slots=True)
class Switch:
    """How a user has switched a skill. With none, their own skill is on, and a shared one is off."""

    owner_id: str
    name: str
    is_on: bool
    digest: str  # of the skill at that time


_IS_STILL_SHARED = exists().where(
    skill_grants.c.owner_id == switches.c.owner_id,
    skill_grants.c.name == switches.c.name,
    grants.reaching(skill_grants, bindparam("user")),
)
_SWITCHES = select_as(Switch, switches).where(
    switches.c.user_id == bindparam("user"), or_(switches.c.owner_id == switches.c.user_id, _IS_STILL_SHARED)
)


def switches_of(db: Connection, user_id: str) -> list[Switch]:
    """Lists a user's switches, but for those of skills that are no longer shared with them."""
    return all_as(Switch, db.execute(_SWITCHES, {"user": user_id}))


def set_switch(db: Connection, user_id: str, switch: Switch) -> None:
    """Stores a switch. Of the shared skills with one name, a user can have only one on."""
    if switch.is_on and switch.owner_id != user_id:
        namesakes = switches.c.user_id == user_id, switches.c.name == switch.name
        db.execute(switches.delete().where(*namesakes, switches.c.owner_id != user_id))
    key = {"user_id": user_id, "owner_id": switch.owner_id, "name": switch.name}
    upsert(db, switches, key, {"is_on": switch.is_on, "digest": switch.digest})


def shared_with(db: Connection, user_id: str) -> dict[tuple[str, str], str]:
    """Gives the owner's email for each skill that others share with a user, by its owner's id and name."""
    query = (
        select(skill_grants.c.owner_id, skill_grants.c.name, users.c.email)
        .join(users, users.c.user_id == skill_grants.c.owner_id)
        .where(grants.reaching(skill_grants, user_id), skill_grants.c.owner_id != user_id)
    )
    return {(owner_id, name): email for owner_id, name, email in db.execute(query)}


def shared_by(db: Connection, owner_id: str) -> set[str]:
    return set(db.scalars(select(skill_grants.c.name).where(skill_grants.c.owner_id == owner_id)))


def forget(db: Connection, owner_id: str, name: str) -> None:
    """Removes a skill's grants and switches, so that none of them holds for a later one with its name."""
    for table in (skill_grants, switches):
        db.execute(table.delete().where(table.c.owner_id == owner_id, table.c.name == name))


def hand_on(db: Connection, old: Switch, new: Switch) -> None:
    """Moves a skill's grants and switches to its new owner and name. `new` becomes that owner's switch."""
    forget(db, new.owner_id, new.name)
    grants.revoke(db, Subject.skill(old.owner_id, old.name), new.owner_id)
    its_switches = switches.c.owner_id == old.owner_id, switches.c.name == old.name
    db.execute(switches.delete().where(*its_switches, switches.c.user_id == old.owner_id))
    db.execute(
        switches.update().where(*its_switches, switches.c.digest == old.digest).values(digest=new.digest)
    )
    for table in (skill_grants, switches):
        its_rows = table.update().where(table.c.owner_id == old.owner_id, table.c.name == old.name)
        db.execute(its_rows.values(owner_id=new.owner_id, name=new.name))
    set_switch(db, new.owner_id, new)
