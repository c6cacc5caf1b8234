"""The server's skills. Everybody can list them, and admins change them."""

import asyncio
from typing import BinaryIO

from fastapi import Request
from pydantic import BaseModel, Field

from sika.api.dependencies import Admin, FreshExtensions, Services, Sika
from sika.api.multipart import MULTIPART_BODY
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.api.skill_sources import Install, SkillContent, uploaded_archive
from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.extensions.skills import custom
from sika.extensions.skills.library import CUSTOM, Problem, Skill, Skills
from sika.extensions.skills.requirements import Requirement

router = new_router("skills", "/skills")


class SkillOut(BaseModel):
    name: str
    description: str
    license: str | None
    category: str
    enabled: bool
    editable: bool
    missing: list[Requirement] = Field(description="What it needs and the sandbox lacks.")


class CustomSkillOut(SkillOut):
    content: str


class SkillList(BaseModel):
    skills: list[SkillOut]
    problems: list[Problem] = Field(description="The skills that could not be loaded.")


class SkillSwitch(Body):
    enabled: bool


class Installed(BaseModel):
    success: bool = True
    skill_name: str
    message: str


def _shown(skills: Skills, skill: Skill) -> SkillOut:
    name = skill.manifest.name
    return SkillOut(
        name=name,
        description=skill.manifest.description,
        license=skill.manifest.license,
        category=skill.category,
        enabled=name not in skills.disabled,
        editable=skill.category == CUSTOM,
        missing=skills.missing(skill),
    )


async def _with_content(skills: Skills, name: str) -> CustomSkillOut:
    content = await asyncio.to_thread(custom.read, skills, name)
    return CustomSkillOut(**_shown(skills, skills.own[name]).model_dump(), content=content)


async def _install(archive: BinaryIO, admin: Principal, sika: Services) -> Installed:
    await sika.extensions.refresh()
    name = await asyncio.to_thread(
        custom.install, sika.extensions.skills, archive, sika.config.settings.skills
    )
    audit("skill_installed", by=admin.email, skill=name)
    return Installed(skill_name=name, message=f"Installed {name}.")


@router.get("")
async def list_skills(extensions: FreshExtensions) -> SkillList:
    skills = extensions.skills
    return SkillList(skills=[_shown(skills, s) for s in skills.by_name.values()], problems=skills.problems)


@router.post("/install")
async def install_skill(body: Install, admin: Admin, sika: Sika) -> Installed:
    with await sika.files.open(admin, body.thread_id, body.parsed_path()) as archive:
        return await _install(archive, admin, sika)


@router.post("/upload", openapi_extra=MULTIPART_BODY)
async def upload_skill(request: Request, admin: Admin, sika: Sika) -> Installed:
    """Install the one .skill or .zip file in the part named `files`."""
    async with uploaded_archive(request, sika.config.settings.skills) as archive:
        return await _install(archive, admin, sika)


@router.post("/reload")
async def reload_skills(_: Admin, sika: Sika) -> dict[str, bool | str]:
    """Changes are noticed without this, unless a network file system hides them."""
    sika.extensions.skills.invalidate()
    await sika.extensions.refresh()
    return {"success": True, "message": f"Loaded {len(sika.extensions.skills.by_name)} skill(s)."}


@router.get("/custom")
async def list_custom_skills(extensions: FreshExtensions) -> dict[str, list[SkillOut]]:
    shown = (_shown(extensions.skills, skill) for skill in extensions.skills.own.values())
    return {"skills": [skill for skill in shown if skill.editable]}


@router.get("/custom/{name}")
async def get_custom_skill(name: str, _: Admin, extensions: FreshExtensions) -> CustomSkillOut:
    return await _with_content(extensions.skills, name)


@router.put("/custom/{name}")
async def write_custom_skill(
    name: str, body: SkillContent, admin: Admin, extensions: FreshExtensions
) -> CustomSkillOut:
    """Makes the skill if there is none."""
    await asyncio.to_thread(custom.write, extensions.skills, name, body.content)
    audit("skill_written", by=admin.email, skill=name)
    await extensions.refresh()
    return await _with_content(extensions.skills, name)


@router.delete("/custom/{name}")
async def delete_custom_skill(name: str, admin: Admin, extensions: FreshExtensions) -> dict[str, bool | str]:
    await asyncio.to_thread(custom.delete, extensions.skills, name)
    audit("skill_deleted", by=admin.email, skill=name)
    return {"success": True, "message": f"Deleted {name}."}


@router.get("/{name}")
async def get_skill(name: str, extensions: FreshExtensions) -> SkillOut:
    return _shown(extensions.skills, extensions.skills.get(name))


@router.put("/{name}")
async def switch_skill(name: str, body: SkillSwitch, _: Admin, extensions: FreshExtensions) -> SkillOut:
    extensions.skills.get(name)
    await extensions.edit(lambda document: document.with_skill(name, enabled=body.enabled))
    return _shown(extensions.skills, extensions.skills.get(name))
