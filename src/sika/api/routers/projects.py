"""Projects, who they are shared with, and their files. A thread is in one by its `metadata.project_id`."""

import asyncio
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from sika.api.dependencies import Caller, ProjectId, Sika
from sika.api.downloads import OpenFileResponse, user_data_path
from sika.api.multipart import MULTIPART_BODY
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.api.uploads import Uploaded, UploadList, limits_of, listed, received
from sika.storage.records import Member, Role

router = new_router("projects", "/projects")

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
_Instructions = Annotated[str, Field(max_length=20_000)]


class NewProject(Body):
    name: _Name
    instructions: _Instructions = ""


class ProjectChanges(Body):
    name: _Name | None = None
    instructions: _Instructions | None = None


class ProjectOut(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    project_id: str
    name: str
    instructions: str
    role: Role = Field(description="The caller's.")
    created_at: datetime
    updated_at: datetime


class ProjectList(BaseModel):
    projects: list[ProjectOut]


class NewMember(Body):
    email: str = Field(max_length=320)
    role: Literal["editor", "reader"] = "reader"


class MemberList(BaseModel):
    members: list[Member]


@router.post("")
async def create_project(body: NewProject, caller: Caller, sika: Sika) -> ProjectOut:
    return ProjectOut.model_validate(await sika.projects.create(caller, body.name, body.instructions))


@router.get("")
async def list_projects(caller: Caller, sika: Sika) -> ProjectList:
    return ProjectList(projects=[*map(ProjectOut.model_validate, await sika.projects.readable(caller))])


@router.get("/{project_id}")
async def get_project(project_id: ProjectId, caller: Caller, sika: Sika) -> ProjectOut:
    return ProjectOut.model_validate(await sika.projects.get(caller, project_id))


@router.patch("/{project_id}")
async def change_project(
    project_id: ProjectId, body: ProjectChanges, caller: Caller, sika: Sika
) -> ProjectOut:
    changes = body.model_dump(exclude_none=True)
    return ProjectOut.model_validate(await sika.projects.update(caller, project_id, **changes))


@router.delete("/{project_id}", status_code=204)
async def delete_project(project_id: ProjectId, caller: Caller, sika: Sika) -> None:
    await sika.projects.delete(caller, project_id)


@router.get("/{project_id}/members")
async def list_members(project_id: ProjectId, caller: Caller, sika: Sika) -> MemberList:
    return MemberList(members=await sika.projects.members(caller, project_id))


@router.post("/{project_id}/members")
async def add_member(project_id: ProjectId, body: NewMember, caller: Caller, sika: Sika) -> MemberList:
    """Shares the project with an account, or changes its role."""
    await sika.projects.share(caller, project_id, body.email, body.role)
    return MemberList(members=await sika.projects.members(caller, project_id))


@router.delete("/{project_id}/members/{user_id}", status_code=204)
async def remove_member(project_id: ProjectId, user_id: str, caller: Caller, sika: Sika) -> None:
    await sika.projects.unshare(caller, project_id, user_id)


@router.post("/{project_id}/uploads", openapi_extra=MULTIPART_BODY)
async def upload_to_project(
    project_id: ProjectId, request: Request, caller: Caller, sika: Sika, wait: bool = False
) -> Uploaded:
    store = partial(sika.projects.upload, caller, project_id, converted=wait)
    return await received(request, f"projects/{project_id}", store)


@router.get("/{project_id}/uploads/list")
async def list_project_files(project_id: ProjectId, caller: Caller, sika: Sika) -> UploadList:
    return listed(f"projects/{project_id}", await sika.projects.uploads(caller, project_id))


@router.get("/{project_id}/uploads/limits")
async def project_upload_limits(
    project_id: ProjectId, request: Request, caller: Caller, sika: Sika
) -> dict[str, int]:
    await sika.projects.get(caller, project_id)
    return limits_of(request)


@router.delete("/{project_id}/uploads/{filename}")
async def delete_project_file(
    project_id: ProjectId, filename: str, caller: Caller, sika: Sika
) -> dict[str, bool | str]:
    await sika.projects.delete_upload(caller, project_id, filename)
    return {"success": True, "message": f"Deleted {filename}."}


@router.get("/{project_id}/artifacts/{path:path}")
async def get_project_file(
    project_id: ProjectId, path: str, caller: Caller, sika: Sika, download: bool = False
) -> Response:
    """`path` is like `mnt/project/plan.pdf`."""
    files, wanted = await sika.projects.files_of(caller, project_id), user_data_path(path)
    return await asyncio.to_thread(lambda: OpenFileResponse(files.open(wanted), wanted.parts[-1], download))
