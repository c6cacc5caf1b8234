"""Queries on groups and their members."""

from collections.abc import Collection

from sqlalchemy import Connection, bindparam, or_, select

from sika.errors import ConflictError, NotFoundError
from sika.storage.records import Group, User
from sika.storage.sql import all_as, columns_of, first_as, lock_name, select_as
from sika.storage.tables import users
from sika.storage.tables.groups import group_members as members
from sika.storage.tables.groups import groups

# The id of a row that has no members. Its lists hold where none of a user's groups has a say.
DEFAULT = "default"
# The ids of a user's groups, for use in a query with the parameter `member`.
IDS_OF_MEMBER = select(members.c.group_id).where(members.c.user_id == bindparam("member"))

_GROUPS = select_as(Group, groups).order_by(groups.c.name)
_THAT_APPLY = _GROUPS.where(or_(groups.c.group_id == DEFAULT, groups.c.group_id.in_(IDS_OF_MEMBER)))


def every(db: Connection) -> list[Group]:
    return all_as(Group, db.execute(_GROUPS.where(groups.c.group_id != DEFAULT)))


def get(db: Connection, group_id: str) -> Group:
    if group := first_as(Group, db.execute(_GROUPS.where(groups.c.group_id == group_id))):
        return group
    if group_id == DEFAULT:
        return Group(DEFAULT, "", {}, [])
    raise NotFoundError("Group", group_id)


def ids_of(db: Connection, user_id: str) -> list[str]:
    return list(db.scalars(IDS_OF_MEMBER, {"member": user_id}))


def that_apply(db: Connection, user_id: str) -> list[Group]:
    """Lists a user's groups, and the default if that has been set."""
    return all_as(Group, db.execute(_THAT_APPLY, {"member": user_id}))


def lock(db: Connection) -> None:
    lock_name(db, "groups")


def save(db: Connection, group: Group) -> Group:
    """Adds or changes a group, under `lock`."""
    others = (other for other in every(db) if other.group_id != group.group_id)
    if any(other.name.casefold() == group.name.casefold() for other in others):
        raise ConflictError(f"name: '{group.name}' is taken.").coded("group_name_taken", field="name")
    if not db.execute(
        groups.update().where(groups.c.group_id == group.group_id).values(columns_of(group))
    ).rowcount:
        db.execute(groups.insert(), columns_of(group))
    return group


def delete(db: Connection, group_id: str) -> None:
    db.execute(groups.delete().where(groups.c.group_id == group_id))


def members_of(db: Connection, group_id: str) -> list[tuple[User, bool]]:
    """Lists the members, each with whether a sign-on made them one."""
    query = select_as(User, users).add_columns(members.c.is_from_sign_on).join(members)
    rows = db.execute(query.where(members.c.group_id == group_id).order_by(users.c.email))
    return [(User(*row[:-1]), row[-1]) for row in rows]


def set_members(db: Connection, group_id: str, user_ids: Collection[str]) -> None:
    """Makes these the members, under `lock`. Those who stay keep how they became one."""
    known = {user.user_id for user, _ in members_of(db, group_id)}
    db.execute(
        members.delete().where(members.c.group_id == group_id, members.c.user_id.in_(known - {*user_ids}))
    )
    for user_id in {*user_ids} - known:
        db.execute(members.insert(), {"group_id": group_id, "user_id": user_id, "is_from_sign_on": False})


def follow_claim(db: Connection, user_id: str, values: Collection[str]) -> bool:
    """Gives a user the groups that their claim names, in place of those of their last sign-on.

    Returns whether that changed anything. What an admin set stays.
    """
    lock(db)
    before, claimed = {*ids_of(db, user_id)}, {value.casefold() for value in values}
    db.execute(members.delete().where(members.c.user_id == user_id, members.c.is_from_sign_on))
    kept = {*ids_of(db, user_id)}
    named = {g.group_id for g in every(db) if claimed.intersection(map(str.casefold, g.sign_on_values))}
    for group_id in named - kept:
        db.execute(members.insert(), {"group_id": group_id, "user_id": user_id, "is_from_sign_on": True})
    return before != kept | named
