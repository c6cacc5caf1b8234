"""Gives one user's work to another. Each piece goes by itself, so after a failure a repeat does the rest."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.runtime.runs.dispatch import Dispatcher
from sika.services.shares import ShareService
from sika.services.skills import SkillService
from sika.storage import assistants, ownership, shares
from sika.storage.database import Database
from sika.storage.records import Thread


@dataclass(frozen=True)
class Handover:
    """It authorizes nothing: `UserService` has done that."""

    _config: LiveConfig
    _database: Database
    _dispatcher: Dispatcher
    _skills: SkillService
    _shares: ShareService

    async def give(self, owner_id: str, heir_id: str, *, only_shared: bool) -> dict[str, int]:
        """Returns how many there were of each kind. The owner's runs must have been asked to stop."""
        work = await self._database.read(ownership.work_of, owner_id)
        threads, projects = work.threads, work.projects
        if only_shared:
            shared = await self._database.read(ownership.shared_project_ids, owner_id)
            projects = [project for project in projects if project.project_id in shared]
            linked = await self._database.read(shares.shared_thread_ids, owner_id)
            threads = [thread for thread in threads if thread.thread_id in linked]
        # Skills go before agents, which then follow one that is renamed.
        skills = await self._skills.hand_on(owner_id, heir_id, only_shared=only_shared)
        agents = await self._database.write(assistants.hand_on, owner_id, heir_id, only_shared=only_shared)
        heir = await self._database.read(Principal.load, heir_id)
        for thread in threads:
            await (self._shares.hand_on(thread, heir) if only_shared else self._give_thread(thread, heir_id))
        for project in projects:
            give = partial(self._database.write, ownership.give_project, project, heir_id)
            await self._with_files("projects", project.project_id, owner_id, heir_id, give)
        if not only_shared:
            await self._database.write(ownership.give_crons, owner_id, heir_id)
        schedules = 0 if only_shared else len(work.crons)
        return {
            "threads": len(threads),
            "projects": len(projects),
            "schedules": schedules,
            "agents": agents,
            "skills": skills,
        }

    async def _give_thread(self, thread: Thread, heir_id: str) -> None:
        async with self._dispatcher.hold(thread.thread_id):
            give = partial(self._database.write, ownership.give_thread, thread, heir_id)
            await self._with_files("threads", thread.thread_id, thread.owner_id, heir_id, give)

    async def _with_files(
        self,
        kind: Literal["threads", "projects"],
        id_: str,
        owner_id: str,
        heir_id: str,
        give: Callable[[], Awaitable[bool]],
    ) -> None:
        """Moves the folder first: after a crash the row is then still the owner's, and a repeat finds it."""
        old, new = (
            self._config.locations.home / "users" / user_id / kind / id_ for user_id in (owner_id, heir_id)
        )
        await asyncio.to_thread(_move, old, new)
        is_given = False
        try:
            is_given = await give()
        finally:
            if not is_given:
                await asyncio.to_thread(_move, new, old)


def _move(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
