"""Queries on whom an agent or a skill is shared with."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from sqlalchemy import BindParameter, ColumnElement, Connection, Table, and_, or_, select

from sika.storage.records import GUEST_PREFIX, Group, User
from sika.storage.sql import all_as, lock_name, select_as
from sika.storage.tables import users
from sika.storage.tables.grants import assistant_grants, skill_grants
from sika.storage.tables.groups import group_members, groups


@dataclass(frozen=True)
class Subject:
    """What is shared: the table of its grants, and the values that name it there."""

    table: Table
    key: dict[str, str]

    @classmethod
    def assistant(cls, assistant_id: str) -> Self:
        return cls(assistant_grants, {"assistant_id": assistant_id})

    @classmethod
    def skill(cls, owner_id: str, name: str) -> Self:
        return cls(skill_grants, {"owner_id": owner_id, "name": name})

    @property
    def rows(self) -> ColumnElement[bool]:
        return and_(*(self.table.c[column] == value for column, value in self.key.items()))


def reaching(table: Table, user_id: str | BindParameter[str]) -> ColumnElement[bool]:
    """Selects the grants to a user, and to the groups that they are in now."""
    their_groups = select(group_members.c.group_id).where(group_members.c.user_id == user_id)
    return or_(table.c.user_id == user_id, table.c.group_id.in_(their_groups))


def users_of(db: Connection, subject: Subject) -> list[User]:
    query = select_as(User, users).join(subject.table, subject.table.c.user_id == users.c.user_id)
    return all_as(User, db.execute(query.where(subject.rows).order_by(users.c.email)))


def groups_of(db: Connection, subject: Subject) -> list[Group]:
    query = select_as(Group, groups).join(subject.table)
    return all_as(Group, db.execute(query.where(subject.rows).order_by(groups.c.name)))


def lock(db: Connection, subject: Subject) -> None:
    lock_name(db, " ".join((subject.table.name, *subject.key.values())))


def replace(db: Connection, subject: Subject, user_ids: Collection[str], group_ids: Collection[str]) -> None:
    """Makes these the recipients, under `lock`."""
    db.execute(subject.table.delete().where(subject.rows))
    rows = [
        *({"user_id": user_id, "group_id": None} for user_id in user_ids),
        *({"user_id": None, "group_id": group_id} for group_id in group_ids),
    ]
    if rows:
        db.execute(subject.table.insert(), [subject.key | row for row in rows])


def revoke(db: Connection, subject: Subject, user_id: str) -> None:
    db.execute(subject.table.delete().where(subject.rows, subject.table.c.user_id == user_id))


def has_other_accounts(db: Connection, user_id: str) -> bool:
    others = select(users.c.user_id).where(
        users.c.user_id != user_id, ~users.c.user_id.startswith(GUEST_PREFIX)
    )
    return db.scalar(others.limit(1)) is not None
