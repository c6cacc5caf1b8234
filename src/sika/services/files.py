"""A thread's files: what users upload, and what its runs make."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from sika.auth.principal import Principal
from sika.errors import NotFoundError
from sika.services.authorization import Action
from sika.services.threads import ThreadService
from sika.storage import threads
from sika.storage.database import Database
from sika.storage.records import Json
from sika.workspace import drafts, images
from sika.workspace.archives import archive
from sika.workspace.files import ThreadFiles
from sika.workspace.outputs import Outputs, list_outputs
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import CONVERTED, Upload, Uploads, stored_names
from sika.workspace.workspaces import Workspaces


@dataclass(frozen=True)
class FileService:
    _database: Database
    _threads: ThreadService
    _workspaces: Workspaces
    _uploads: Uploads

    async def upload(
        self,
        principal: Principal,
        thread_id: str,
        receive: Callable[[], Awaitable[Sequence[tuple[str, BinaryIO]]]],
        *,
        metadata: Json | None = None,
        overwrite: bool = True,
        converted: bool = False,
        as_drafts: bool = False,
    ) -> list[tuple[Upload, str]]:
        """Stores files, and returns each with the name that it was sent under. Makes a missing thread.

        `receive` gives the names and contents, and is called only for a principal who may upload. Without
        `overwrite`, a name that is taken gets a number. With `converted`, this waits for the Markdown copies.
        A draft always gets a free name, and is kept from the agent until a message names it.
        """
        thread, received = await self._threads.find(principal, thread_id, "update"), await receive()
        sent = [name for name, _ in received]
        earlier = await self.uploads(principal, thread_id) if thread and not overwrite else []
        names = stored_names([*(upload.name for upload in earlier), *sent])[len(earlier) :]
        await self._uploads.require_room(thread.owner_id if thread else principal.user_id, received)
        thread = thread or await self._threads.create(principal, thread_id, metadata or {}, reuse=True)
        # So that retention does not take the thread for unused.
        await self._database.write(threads.patch, thread.owner_id, thread_id, {}, None)
        files = self._workspaces.of(thread.owner_id, thread_id)
        if as_drafts:
            await self._discard_abandoned(files)
            names = [await asyncio.to_thread(drafts.reserve_name, files, name) for name in names]
        target = drafts.drafts_of(files) if as_drafts else files
        try:
            return await self._uploads.save_all(target, names, received, converted=converted)
        except Exception:
            for name in names if as_drafts else ():
                with suppress(NotFoundError):
                    await self._uploads.delete(target, name)
                await asyncio.to_thread(drafts.release_name, files, name)
            raise
        finally:
            await self._database.write(threads.mark_unindexed, thread_id)

    async def uploads(self, principal: Principal, thread_id: str, *, as_drafts: bool = False) -> list[Upload]:
        files = await self.files_of(principal, thread_id)
        return await self._uploads.of(drafts.drafts_of(files) if as_drafts else files)

    async def delete_upload(
        self, principal: Principal, thread_id: str, name: str, *, as_draft: bool = False
    ) -> None:
        files = await self.files_of(principal, thread_id, "update")
        await (self._discard(files, name) if as_draft else self._uploads.delete(files, name))
        await self._database.write_deletion(threads.mark_unindexed, thread_id)

    async def _discard(self, files: ThreadFiles, name: str) -> None:
        await self._uploads.delete(drafts.drafts_of(files), name)
        await asyncio.to_thread(drafts.release_name, files, name)

    async def _discard_abandoned(self, files: ThreadFiles) -> None:
        for draft in await self._uploads.of(drafts.drafts_of(files)):
            if drafts.is_abandoned(draft.modified):
                with suppress(NotFoundError):
                    await self._discard(files, draft.name)

    async def open(
        self, principal: Principal, thread_id: str, path: VirtualPath, message_id: str | None = None
    ) -> BinaryIO:
        """Opens a file for reading, or a picture as it was when that message showed it.

        For the Markdown copy of an upload, it waits for the conversion.
        """
        files = await self.files_of(principal, thread_id)
        if path.parent == CONVERTED:
            await self._uploads.of(files, converted=True)
        if message_id:
            return await asyncio.to_thread(images.open_for_message, files, message_id, path)
        return await asyncio.to_thread(files.open, path)

    async def outputs(self, principal: Principal, thread_id: str) -> Outputs:
        return await asyncio.to_thread(list_outputs, await self.files_of(principal, thread_id))

    async def archive(self, principal: Principal, thread_id: str, folder: VirtualPath) -> Iterator[bytes]:
        """Gives a folder as a zip archive, whose pieces are made as they are taken. Taking one blocks."""
        files = await self.files_of(principal, thread_id)
        await asyncio.to_thread(files.entries, folder)  # So that a missing one is refused before any is sent.
        return archive(files, folder)

    async def files_of(self, principal: Principal, thread_id: str, action: Action = "read") -> ThreadFiles:
        return self._workspaces.of(
            (await self._threads.get(principal, thread_id, action)).owner_id, thread_id
        )
