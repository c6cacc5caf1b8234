"""Groups: admins manage them, and everyone may know their names in order to share with them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from uuid import uuid4

from sqlalchemy import Connection

from sika.agent.lead import LeadAgent
from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.errors import InvalidInputError
from sika.services.authorization import Authorizer
from sika.storage import groups, users
from sika.storage.database import Database
from sika.storage.records import Group, Json, User


@dataclass(frozen=True)
class GroupWithMembers:
    group: Group
    members: list[tuple[User, bool]]  # each with whether a sign-on made them one


@dataclass(frozen=True)
class GroupService:
    _authorizer: Authorizer
    _database: Database
    _agent: LeadAgent

    async def tool_names(self, admin: Principal) -> list[str]:
        await self._authorizer.authorize(admin, "server", "administer")
        return self._agent.tool_names()

    async def every(self, principal: Principal) -> list[Group]:
        await self._authorizer.authorize(principal, "groups", "search")
        return await self._database.read(groups.every)

    async def get(self, admin: Principal, group_id: str) -> GroupWithMembers:
        await self._authorizer.authorize(admin, "server", "administer")
        return await self._database.read(lambda db: _with_members(db, groups.get(db, group_id)))

    async def save(
        self, admin: Principal, group_id: str | None, changes: Json, member_ids: Collection[str] | None
    ) -> GroupWithMembers:
        """Changes a group or, with no id, makes one."""
        await self._authorizer.authorize(admin, "server", "administer")
        if group_id == groups.DEFAULT and (member_ids or changes.keys() - {"allowed"}):
            raise InvalidInputError("group_id", "the default has only `allowed`")

        def save(db: Connection) -> GroupWithMembers:
            groups.lock(db)
            before = groups.get(db, group_id) if group_id else Group(str(uuid4()), "", {}, [])
            group = groups.save(db, replace(before, **changes))
            if member_ids is not None:
                groups.set_members(db, group.group_id, [users.get(db, id_).user_id for id_ in member_ids])
            return _with_members(db, group)

        saved = await self._database.write(save)
        group, emails = saved.group, [user.email for user, _ in saved.members]
        audit(
            "group_saved",
            group=group.name or group.group_id,
            allowed=group.allowed,
            members=emails,
            by=admin.email,
        )
        return saved

    async def delete(self, admin: Principal, group_id: str) -> None:
        group = (await self.get(admin, group_id)).group
        await self._database.write(groups.delete, group_id)
        audit("group_deleted", group=group.name or group_id, by=admin.email)


def _with_members(db: Connection, group: Group) -> GroupWithMembers:
    return GroupWithMembers(group, groups.members_of(db, group.group_id))
