"""Groups, and what their members may use."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from sika.api.dependencies import Admin, Caller, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.auth.permissions import Kind
from sika.services.groups import GroupWithMembers

router = new_router("groups", "/groups")

_Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\x00]*$")
]
_Names = Annotated[list[_Name], Field(max_length=500)]


class GroupPatch(Body):
    name: _Name | None = None
    allowed: dict[Kind, _Names] | None = Field(
        default=None, description="Names or patterns. The group has no say on a kind that is left out."
    )
    sign_on_values: _Names | None = Field(
        default=None, description="Values of the provider's `groups_claim`."
    )
    member_ids: list[_Name] | None = Field(default=None, max_length=10_000)


class GroupIn(GroupPatch):
    name: _Name


class GroupName(BaseModel):
    group_id: str
    name: str


class GroupMember(BaseModel):
    user_id: str
    email: str
    from_sign_on: bool


class GroupOut(GroupName):
    allowed: dict[str, list[str]]
    sign_on_values: list[str]
    members: list[GroupMember]


def _shown(found: GroupWithMembers) -> GroupOut:
    group = found.group
    return GroupOut(
        group_id=group.group_id,
        name=group.name,
        allowed=group.allowed,
        sign_on_values=group.sign_on_values,
        members=[GroupMember(user_id=u.user_id, email=u.email, from_sign_on=by) for u, by in found.members],
    )


async def _save(sika: Sika, admin: Admin, group_id: str | None, body: GroupPatch) -> GroupOut:
    changes = body.model_dump(exclude_none=True, exclude={"member_ids"})
    return _shown(await sika.groups.save(admin, group_id, changes, body.member_ids))


@router.get("")
async def list_groups(caller: Caller, sika: Sika) -> list[GroupName]:
    """Every group's name, for anyone who wants to share with one."""
    return [GroupName(group_id=group.group_id, name=group.name) for group in await sika.groups.every(caller)]


@router.post("", status_code=201)
async def add_group(body: GroupIn, admin: Admin, sika: Sika) -> GroupOut:
    return await _save(sika, admin, None, body)


@router.get("/tools")
async def list_tools(admin: Admin, sika: Sika) -> list[str]:
    """The tools that a group's `tools` can name."""
    return await sika.groups.tool_names(admin)


@router.get("/{group_id}")
async def get_group(group_id: str, admin: Admin, sika: Sika) -> GroupOut:
    """The id `default` gives the lists that hold where none of a user's groups has a say."""
    return _shown(await sika.groups.get(admin, group_id))


@router.patch("/{group_id}")
async def change_group(group_id: str, body: GroupPatch, admin: Admin, sika: Sika) -> GroupOut:
    """Each field that is given replaces the old one as a whole."""
    return await _save(sika, admin, group_id, body)


@router.delete("/{group_id}", status_code=204)
async def delete_group(group_id: str, admin: Admin, sika: Sika) -> None:
    await sika.groups.delete(admin, group_id)
