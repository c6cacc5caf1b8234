"""Projects: instructions and files that many chats, and many users, can share."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.errors import InvalidInputError, TooLargeError
from sika.services.authorization import Action, Authorizer
from sika.storage import projects, users
from sika.storage.database import Database
from sika.storage.records import Member, Project, Role
from sika.workspace.files import ThreadFiles
from sika.workspace.uploads import Upload, Uploads, stored_names
from sika.workspace.workspaces import Workspaces


@dataclass(frozen=True)
class ProjectService:
    _config: LiveConfig
    _authorizer: Authorizer
    _database: Database
    _workspaces: Workspaces
    _uploads: Uploads

    async def create(self, principal: Principal, name: str, instructions: str) -> Project:
        await self._authorizer.authorize(principal, "projects", "create")
        project = Project(principal.user_id, name, instructions)
        await asyncio.to_thread(self._workspaces.of_project(project.owner_id, project.project_id).create)
        await self._database.write(projects.add, project)
        return project

    async def readable(self, principal: Principal) -> list[Project]:
        await self._authorizer.authorize(principal, "projects", "search")
        return await self._database.read(projects.readable, principal.user_id)

    async def get(self, principal: Principal, project_id: str) -> Project:
        return await self._authorizer.project(principal, project_id, "read")

    async def update(self, principal: Principal, project_id: str, **changes: Any) -> Project:
        await self._authorizer.project(principal, project_id, "update")
        await self._database.write(projects.update, project_id, **changes)
        return await self.get(principal, project_id)

    async def delete(self, principal: Principal, project_id: str) -> None:
        """Deletes a project and its files. Its chats stay, each with its own user."""
        await self._authorizer.project(principal, project_id, "administer")
        await self._database.write_deletion(projects.update, project_id, is_deleted=True)
        await self.erase_deleted()

    async def delete_all_of(self, admin: Principal, owner_id: str) -> None:
        await self._authorizer.authorize(admin, "server", "administer")
        await self._database.write(projects.mark_all_deleted, owner_id)
        await self.erase_deleted()

    async def erase_deleted(self) -> None:
        """Removes the files and then the row, so that a sweep finds what a crash leaves."""
        for owner_id, project_id in await self._database.read(projects.deleted):
            await asyncio.to_thread(self._workspaces.remove, owner_id, project_id, "projects")
            await self._database.write_deletion(projects.erase, project_id)

    async def members(self, principal: Principal, project_id: str) -> list[Member]:
        owner = await self._database.read(users.get, (await self.get(principal, project_id)).owner_id)
        return [
            Member(owner.user_id, owner.email, "owner"),
            *await self._database.read(projects.members_of, project_id),
        ]

    async def share(self, principal: Principal, project_id: str, email: str, role: Role) -> None:
        await self._authorizer.project(principal, project_id, "administer")
        user = await self._database.read(users.by_email, email.strip().lower())
        if user is None or user.user_id == principal.user_id:
            raise InvalidInputError("email", "no other account has this email").coded("no_such_account")
        await self._database.write(projects.share, project_id, user.user_id, role)

    async def unshare(self, principal: Principal, project_id: str, user_id: str) -> None:
        """The owner can remove anyone, and anyone can leave."""
        await self._authorizer.project(
            principal, project_id, "read" if user_id == principal.user_id else "administer"
        )
        await self._database.write(projects.unshare, project_id, user_id)

    async def files_of(self, principal: Principal, project_id: str, action: Action = "read") -> ThreadFiles:
        project = await self._authorizer.project(principal, project_id, action)
        return self._workspaces.of_project(project.owner_id, project_id)

    async def uploads(self, principal: Principal, project_id: str) -> list[Upload]:
        return await self._uploads.of(await self.files_of(principal, project_id))

    async def upload(
        self,
        principal: Principal,
        project_id: str,
        receive: Callable[[], Awaitable[Sequence[tuple[str, BinaryIO]]]],
        *,
        converted: bool,
    ) -> list[tuple[Upload, str]]:
        """Stores files as `FileService.upload` does."""
        files, received = await self.files_of(principal, project_id, "update"), await receive()
        names, limit = stored_names([name for name, _ in received]), self._config.settings.projects.max_files
        if len({*names, *(upload.name for upload in await self._uploads.of(files))}) > limit:
            problem = f"A project may have at most {limit} files (projects.max_files)."
            raise TooLargeError(problem).coded("project_full", limit=limit)
        try:
            return await self._uploads.save_all(files, names, received, converted=converted)
        finally:
            await self._database.write(projects.update, project_id)

    async def delete_upload(self, principal: Principal, project_id: str, name: str) -> None:
        await self._uploads.delete(await self.files_of(principal, project_id, "update"), name)
        await self._database.write_deletion(projects.update, project_id)
