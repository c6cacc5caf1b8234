"""A user's own skills, and those that others share with them."""

from typing import Annotated

from fastapi import Query, Request
from pydantic import BaseModel, Field

from sika.api.dependencies import Caller, Services, Sika
from sika.api.multipart import MULTIPART_BODY
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.api.schemas.recipients import RecipientsIn, RecipientsOut
from sika.api.skill_sources import Install, SkillContent, uploaded_archive
from sika.api.team import can_share
from sika.extensions.skills.library import Problem
from sika.extensions.skills.personal import Status
from sika.extensions.skills.requirements import Requirement
from sika.services.skills import ListedSkill

router = new_router("skills", "/user-skills")


class UserSkillOut(BaseModel):
    skill_id: str
    name: str
    description: str
    digest: str = Field(description="Changes with its SKILL.md.")
    status: Status = Field(description="The caller's runs get it only if this is `on`.")
    shared: bool
    shared_by: str | None = Field(description="Its owner's email. Null for the caller's own.")
    replaces_servers: bool = Field(description="Whether it takes the place of a skill of the server's.")
    missing: list[Requirement] = Field(description="What it says it needs and the sandbox lacks.")


class UserSkillFile(UserSkillOut):
    files: list[str]
    content: str


class UserSkillList(BaseModel):
    skills: list[UserSkillOut]
    problems: list[Problem] = Field(description="The caller's skills that could not be loaded.")
    can_share: bool = Field(description="Whether there is anyone to share with.")


class UserSkillSwitch(Body):
    enabled: bool
    digest: str | None = Field(default=None, description="Needed to switch a shared skill on.")


def _shown(sika: Services, listed: ListedSkill) -> UserSkillOut:
    found = listed.found
    return UserSkillOut(
        skill_id=found.skill_id,
        name=found.name,
        description=found.skill.manifest.description,
        digest=found.skill.digest,
        status=found.status,
        shared=listed.is_shared,
        shared_by=listed.shared_by,
        replaces_servers=found.replaces_servers,
        missing=sika.extensions.skills.missing(found.skill),
    )


@router.get("")
async def list_user_skills(caller: Caller, sika: Sika) -> UserSkillList:
    return UserSkillList(
        skills=[_shown(sika, each) for each in await sika.skills.every(caller)],
        problems=await sika.skills.problems(caller),
        can_share=await can_share(sika, caller),
    )


@router.post("", status_code=201)
async def create_user_skill(body: SkillContent, caller: Caller, sika: Sika) -> UserSkillOut:
    return _shown(sika, await sika.skills.create(caller, body.content))


@router.post("/install", status_code=201)
async def install_user_skill(body: Install, caller: Caller, sika: Sika) -> UserSkillOut:
    """`path` may also be that of a SKILL.md, which is installed with its folder."""
    return _shown(sika, await sika.skills.install_from_thread(caller, body.thread_id, body.parsed_path()))


@router.post("/upload", status_code=201, openapi_extra=MULTIPART_BODY)
async def upload_user_skill(request: Request, caller: Caller, sika: Sika) -> UserSkillOut:
    """Install the one .skill or .zip file in the part named `files`."""
    async with uploaded_archive(request, sika.config.settings.skills) as archive:
        return _shown(sika, await sika.skills.install(caller, archive))


@router.get("/{skill_id}")
async def get_user_skill(
    skill_id: str,
    caller: Caller,
    sika: Sika,
    file: Annotated[str | None, Query(description="One of `files`, to get in place of SKILL.md.")] = None,
) -> UserSkillFile:
    listed = await sika.skills.get(caller, skill_id)
    files, content = await sika.skills.read(listed, file)
    return UserSkillFile(**dict(_shown(sika, listed)), files=files, content=content)


@router.put("/{skill_id}")
async def write_user_skill(skill_id: str, body: SkillContent, caller: Caller, sika: Sika) -> UserSkillOut:
    """Each recipient has to switch the changed skill on again."""
    return _shown(sika, await sika.skills.write(caller, skill_id, body.content))


@router.patch("/{skill_id}")
async def switch_user_skill(skill_id: str, body: UserSkillSwitch, caller: Caller, sika: Sika) -> UserSkillOut:
    """Switches the skill for the caller alone."""
    return _shown(sika, await sika.skills.switch(caller, skill_id, is_on=body.enabled, digest=body.digest))


@router.delete("/{skill_id}", status_code=204)
async def delete_user_skill(skill_id: str, caller: Caller, sika: Sika) -> None:
    await sika.skills.delete(caller, skill_id)


@router.get("/{skill_id}/recipients")
async def get_skill_recipients(skill_id: str, caller: Caller, sika: Sika) -> RecipientsOut:
    return RecipientsOut.of(await sika.skills.recipients(caller, skill_id))


@router.put("/{skill_id}/recipients")
async def share_skill(skill_id: str, body: RecipientsIn, caller: Caller, sika: Sika) -> RecipientsOut:
    return RecipientsOut.of(await sika.skills.share(caller, skill_id, body.emails, body.group_ids))
