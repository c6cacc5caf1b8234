"""Queries on projects, and on who they are shared with."""

from typing import Any

from sqlalchemy import Connection, and_, bindparam, case, or_, select

from sika.storage.records import Member, Project, Role, now
from sika.storage.sql import all_as, columns_of, first_as, upsert
from sika.storage.tables import project_members as members
from sika.storage.tables import projects, users

_IS_OWN = projects.c.owner_id == bindparam("user")
_READABLE = (
    select(
        *(projects.c[name] for name in Project.__slots__[:-1]), case((_IS_OWN, "owner"), else_=members.c.role)
    )
    .outerjoin(
        members, and_(members.c.project_id == projects.c.project_id, members.c.user_id == bindparam("user"))
    )
    .where(or_(_IS_OWN, members.c.role.is_not(None)), ~projects.c.is_deleted)
)
_ONE = _READABLE.where(projects.c.project_id == bindparam("id"))


def readable(db: Connection, user_id: str) -> list[Project]:
    return all_as(Project, db.execute(_READABLE.order_by(projects.c.name), {"user": user_id}))


def find(db: Connection, user_id: str, project_id: str) -> Project | None:
    return first_as(Project, db.execute(_ONE, {"user": user_id, "id": project_id}))


def add(db: Connection, project: Project) -> None:
    row = {name: value for name, value in columns_of(project).items() if name != "role"}
    db.execute(projects.insert(), row | {"is_deleted": False})


def update(db: Connection, /, project_id: str, **changes: Any) -> None:
    """With no changes, it notes one to the project's files."""
    changes |= {"updated_at": now(), "unindexed": projects.c.unindexed + 1}
    db.execute(projects.update().where(projects.c.project_id == project_id).values(changes))


def deleted(db: Connection) -> list[tuple[str, str]]:
    """Lists the owners and ids of the projects whose files have yet to be removed."""
    query = select(projects.c.owner_id, projects.c.project_id).where(projects.c.is_deleted)
    return [(owner_id, project_id) for owner_id, project_id in db.execute(query)]


def mark_all_deleted(db: Connection, owner_id: str) -> None:
    db.execute(projects.update().where(projects.c.owner_id == owner_id).values(is_deleted=True))


def erase(db: Connection, project_id: str) -> None:
    db.execute(projects.delete().where(projects.c.project_id == project_id))


def members_of(db: Connection, project_id: str) -> list[Member]:
    query = select(users.c.user_id, users.c.email, members.c.role).join_from(members, users)
    return all_as(Member, db.execute(query.where(members.c.project_id == project_id).order_by(users.c.email)))


def share(db: Connection, project_id: str, user_id: str, role: Role) -> None:
    upsert(db, members, {"project_id": project_id, "user_id": user_id}, {"role": role})


def unshare(db: Connection, project_id: str, user_id: str) -> None:
    db.execute(members.delete().where(members.c.project_id == project_id, members.c.user_id == user_id))
