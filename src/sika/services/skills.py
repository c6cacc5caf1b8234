"""Users' own skills: making, switching and sharing them, and handing them on."""

import asyncio
import logging
import shutil
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from typing import BinaryIO, TypeVar

from sqlalchemy import Connection

from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.concurrency import in_thread
from sika.config.live import LiveConfig
from sika.documents import text
from sika.errors import (
    ConflictError,
    DiskFullError,
    ForbiddenError,
    LimitError,
    NotFoundError,
    UnavailableError,
)
from sika.extensions.service import Extensions
from sika.extensions.skills import custom
from sika.extensions.skills.library import Problem
from sika.extensions.skills.manifest import MAX_BYTES, is_manifest
from sika.extensions.skills.moving import Move, plan_move
from sika.extensions.skills.personal import UserFolder, UserSkill
from sika.services.authorization import Action, Authorizer
from sika.services.files import FileService
from sika.services.recipients import Recipients, recipients_of, set_recipients
from sika.storage import assistants, skills
from sika.storage.database import Database
from sika.storage.grants import Subject
from sika.storage.skills import Switch
from sika.workspace.paths import THREAD_FOLDERS, VirtualPath
from sika.workspace.quota import DiskQuota

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_PER_USER = 100


@dataclass(frozen=True)
class ListedSkill:
    found: UserSkill
    shared_by: str | None  # the owner's email, if that is someone else
    is_shared: bool


@dataclass(frozen=True)
class SkillService:
    _config: LiveConfig
    _authorizer: Authorizer
    _database: Database
    _extensions: Extensions
    _files: FileService
    _quota: DiskQuota

    async def every(self, principal: Principal) -> list[ListedSkill]:
        """Lists the principal's own skills, then those that are shared with them."""
        await self._authorizer.authorize(principal, "skills", "search")
        await self._extensions.refresh()
        me = principal.user_id
        emails, switches, shared = await self._database.read(
            lambda db: (skills.shared_with(db, me), skills.switches_of(db, me), skills.shared_by(db, me))
        )
        return [
            ListedSkill(
                each, emails.get((each.owner_id, each.name)), each.owner_id != me or each.name in shared
            )
            for each in await asyncio.to_thread(self._extensions.user_skills.of, me, emails, switches)
        ]

    async def names(self, principal: Principal) -> set[str]:
        """Names the skills that an agent of the principal's can be given, the server's among them."""
        await self._extensions.refresh()
        listed = await self.every(principal) if principal.claims is None else []  # A guest has none.
        return {*self._extensions.skills.by_name, *(each.found.name for each in listed)}

    async def problems(self, principal: Principal) -> list[Problem]:
        await self._authorizer.authorize(principal, "skills", "search")
        return (await asyncio.to_thread(self._extensions.user_skills.folder_of, principal.user_id)).problems

    async def get(self, principal: Principal, skill_id: str) -> ListedSkill:
        for each in await self.every(principal):
            if each.found.skill_id == skill_id:
                return each
        raise NotFoundError("Skill", skill_id)

    async def read(self, listed: ListedSkill, file: str | None) -> tuple[list[str], str]:
        """Gives the paths of a skill's files, and the text of one of them, by default of its SKILL.md."""
        return await asyncio.to_thread(custom.browse, listed.found.skill, file)

    async def create(self, principal: Principal, content: str) -> ListedSkill:
        async with self._quota.room_for(principal.user_id, len(content.encode())):
            return await self._add(principal, lambda folder: custom.create(folder, content))

    async def install(self, principal: Principal, archive: BinaryIO) -> ListedSkill:
        limits = self._config.settings.skills
        async with self._quota.writing(principal.user_id) as room:
            return await self._add(principal, lambda folder: custom.install(folder, archive, limits, room))

    async def install_from_thread(
        self, principal: Principal, thread_id: str, path: VirtualPath
    ) -> ListedSkill:
        """Installs an archive, or a SKILL.md with its folder. One that lies in, say, outputs goes alone."""
        with await self._files.open(principal, thread_id, path) as file:
            if not is_manifest(path.parts[-1]):
                return await self.install(principal, file)
            if str(path.parent) in THREAD_FOLDERS:
                content = await asyncio.to_thread(lambda: text.decode(file.read(MAX_BYTES + 1)))
                return await self.create(principal, content)
        pieces = await self._files.archive(principal, thread_id, path.parent)
        async with in_thread(await asyncio.to_thread(TemporaryFile)) as archive:
            await asyncio.to_thread(_copy, pieces, archive, self._config.settings.skills.max_archive_bytes)
            return await self.install(principal, archive)

    async def write(self, principal: Principal, skill_id: str, content: str) -> ListedSkill:
        name = await self._own(principal, skill_id, "update")
        async with self._quota.room_for(principal.user_id, len(content.encode())):
            await self._change(principal, lambda folder: custom.write(folder, name, content))
        audit("user_skill_written", skill=name, by=principal.email)
        return await self.get(principal, skill_id)

    async def delete(self, principal: Principal, skill_id: str) -> None:
        name = await self._own(principal, skill_id, "delete")
        await self._change(principal, lambda folder: custom.delete(folder, name))
        await self._database.write_deletion(skills.forget, principal.user_id, name)
        audit("user_skill_deleted", skill=name, by=principal.email)

    async def switch(
        self, principal: Principal, skill_id: str, *, is_on: bool, digest: str | None
    ) -> ListedSkill:
        """Switches a skill for the principal alone. For a shared one, `digest` says what they read."""
        found = (await self.get(principal, skill_id)).found
        if is_on and found.owner_id != principal.user_id:
            if found.status == "name_taken":
                problem = f"You already have a skill named '{found.name}', and a shared one replaces none."
                raise ConflictError(problem).coded("skill_name_taken", name=found.name)
            if digest != found.skill.digest:
                problem = "digest: read the skill as it is now, and give its digest."
                raise ConflictError(problem).coded("skill_changed")
        switch = Switch(found.owner_id, found.name, is_on, found.skill.digest)
        await self._database.write(skills.set_switch, principal.user_id, switch)
        return await self.get(principal, skill_id)

    async def recipients(self, principal: Principal, skill_id: str) -> Recipients:
        name = await self._own(principal, skill_id, "read")
        return await self._database.read(recipients_of, Subject.skill(principal.user_id, name))

    async def share(
        self, principal: Principal, skill_id: str, emails: Collection[str], group_ids: Collection[str]
    ) -> Recipients:
        name = await self._own(principal, skill_id, "update")
        subject = Subject.skill(principal.user_id, name)
        return await set_recipients(
            self._database, principal, subject, emails, group_ids, "skill_shared", skill=name
        )

    async def hand_on(self, from_id: str, to_id: str, *, only_shared: bool) -> int:
        """Gives a user's skills to another, with their shares, and counts them. It authorizes nothing."""
        folder_of = self._extensions.user_skills.folder_of
        source = await asyncio.to_thread(folder_of, from_id)
        shared = await self._database.read(skills.shared_by, from_id)
        chosen = [skill for name, skill in source.own.items() if name in shared or not only_shared]
        for skill in chosen:
            move = await asyncio.to_thread(
                plan_move, skill, source, await asyncio.to_thread(folder_of, to_id)
            )
            would_replace = move.name in self._extensions.skills.by_name
            await self._database.write(_hand_on, move, from_id, to_id, may_stay_on=not would_replace)
        return len(chosen)

    async def delete_all_of(self, admin: Principal, user_id: str) -> None:
        """Removes the files. The rows go with the account."""
        await self._authorizer.authorize(admin, "server", "administer")
        if await asyncio.to_thread((folder := self._extensions.user_skills.path_of(user_id)).exists):
            await asyncio.to_thread(shutil.rmtree, folder)

    async def _own(self, principal: Principal, skill_id: str, action: Action) -> str:
        """Finds the name of a skill that has to be the principal's own."""
        await self._authorizer.authorize(principal, "skills", action)
        if (found := (await self.get(principal, skill_id)).found).owner_id != principal.user_id:
            problem = f"'{found.name}' is shared with you, and not yours to change. Make your own."
            raise ForbiddenError(problem).coded("skill_not_yours")
        return found.name

    async def _add(self, principal: Principal, add: Callable[[UserFolder], str]) -> ListedSkill:
        await self._authorizer.authorize(principal, "skills", "create")

        def add_within_limit(folder: UserFolder) -> str:
            if len(folder.own) >= MAX_PER_USER:
                problem = f"A user can have {MAX_PER_USER} skills. Delete one first."
                raise LimitError(problem).coded("too_many_skills", limit=MAX_PER_USER)
            return add(folder)

        name = await self._change(principal, add_within_limit)
        # An earlier skill of this name may have been removed as a folder, which leaves its shares.
        await self._database.write(skills.forget, principal.user_id, name)
        audit("user_skill_added", skill=name, by=principal.email)
        for each in await self.every(principal):
            if each.found.name == name and not each.shared_by:
                return each
        raise NotFoundError("Skill", name)

    async def _change(self, principal: Principal, change: Callable[[UserFolder], T]) -> T:
        """Changes the principal's folder. Only the log gets the host path that a failure names."""
        folder = await asyncio.to_thread(self._extensions.user_skills.folder_of, principal.user_id)
        try:
            return await asyncio.to_thread(change, folder)
        except DiskFullError:
            raise
        except UnavailableError as error:
            logger.error("A user's skill was not changed. %s", error)
            raise UnavailableError("The server cannot write your skills. Its log says why.") from None


def _copy(pieces: Iterable[bytes], file: BinaryIO, limit: int) -> None:
    """Stops once the file is over the limit, which is enough for it to be refused."""
    for piece in pieces:
        file.write(piece)
        if file.tell() > limit:
            return


def _hand_on(db: Connection, move: Move, from_id: str, to_id: str, *, may_stay_on: bool) -> None:
    """The skill is on for its heir only if they had switched it on. Its files move last, as that may fail."""
    old = Switch(from_id, move.skill.manifest.name, True, move.skill.digest)
    is_renamed = move.name != old.name
    is_on = may_stay_on and not is_renamed and old in skills.switches_of(db, to_id)
    skills.hand_on(db, old, Switch(to_id, move.name, is_on, move.digest))
    for agent in assistants.of_owner(db, from_id) if is_renamed else ():
        if isinstance(names := agent.context.get("skills"), list) and old.name in names:
            names = [move.name if name == old.name else name for name in names]
            assistants.revise(db, replace(agent, context=agent.context | {"skills": names}))
    move.carry_out()
