"""Packs a user's work, in formats that need no Sika to read."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson

from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.errors import NotFoundError
from sika.runtime.threads.state import ThreadStates
from sika.services.authorization import Authorizer
from sika.storage import memory, messages, ownership, users
from sika.storage.database import Database
from sika.storage.records import Json, Thread, User
from sika.workspace import paths
from sika.workspace.archives import Archive
from sika.workspace.files import ThreadFiles
from sika.workspace.workspaces import Workspaces

_ABOUT_A_CHAT = ("thread_id", "title", "metadata", "created_at", "updated_at")


@dataclass(frozen=True)
class ExportService:
    _config: LiveConfig
    _authorizer: Authorizer
    _database: Database
    _states: ThreadStates
    _workspaces: Workspaces

    async def of(self, principal: Principal, user_id: str) -> AsyncIterator[bytes]:
        """Gives a zip archive, whose pieces are made as they are taken. Memory is for its own user alone."""
        is_own = user_id == principal.user_id
        if not is_own:
            await self._authorizer.authorize(principal, "server", "administer")
        user = await self._database.read(users.get, user_id)
        audit("work_exported", user=user.email, by=principal.email)
        return self._pieces(user, with_memory=is_own)

    async def _pieces(self, user: User, *, with_memory: bool) -> AsyncIterator[bytes]:
        packed, owner_id = Archive(), user.user_id
        work = await self._database.read(ownership.work_of, owner_id)
        records = {"account": user, "agents": work.assistants, "schedules": work.crons}
        if with_memory:
            records["memory"] = await self._database.read(memory.of, owner_id)
        for name, record in records.items():
            yield await asyncio.to_thread(_add_json, packed, f"{name}.json", record)
        for thread in work.threads:
            chat, name = await self._chat(thread), f"chats/{thread.thread_id}"
            files = self._workspaces.of(owner_id, thread.thread_id)
            async for piece in _off_the_loop(_add_with_files(packed, name, "chat.json", chat, files)):
                yield piece
        for project in work.projects:
            name, files = (
                f"projects/{project.project_id}",
                self._workspaces.of_project(owner_id, project.project_id),
            )
            async for piece in _off_the_loop(_add_with_files(packed, name, "project.json", project, files)):
                yield piece
        skills = self._config.locations.home / "users" / owner_id / "skills" / "custom"
        async for piece in _off_the_loop(_add_skills(packed, skills)):
            yield piece
        yield await asyncio.to_thread(packed.close)

    async def _chat(self, thread: Thread) -> Json:
        rows = await self._states.with_results(await self._database.read(messages.whole, thread))
        about = {name: getattr(thread, name) for name in _ABOUT_A_CHAT}
        return about | {"messages": [row.content for row in rows]}


def _add_json(packed: Archive, name: str, record: object) -> bytes:
    return packed.add_bytes(name, orjson.dumps(record, option=orjson.OPT_INDENT_2))


def _add_with_files(
    packed: Archive, folder: str, name: str, record: object, files: ThreadFiles
) -> Iterator[bytes]:
    yield _add_json(packed, f"{folder}/{name}", record)
    for inner in map(paths.parse, (paths.UPLOADS, paths.OUTPUTS, paths.WORKSPACE)):
        with suppress(NotFoundError):
            yield from packed.add_folder(f"{folder}/{inner.parts[-1]}", files, inner)


def _add_skills(packed: Archive, folder: Path) -> Iterator[bytes]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as source:
                yield from packed.add_file(f"skills/{path.relative_to(folder)}", source)


async def _off_the_loop(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
        yield piece
