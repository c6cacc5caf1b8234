"""Read-only links to chats as they stood. A reader who is None has not logged in."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO

from langgraph.types import StateUpdate
from sqlalchemy import Connection

from sika.agent.shared_transcript import shared_messages, transcript_of
from sika.agent.state import MAX_MESSAGES
from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.errors import ConflictError, ForbiddenError, NotFoundError, TooLargeError
from sika.runtime.threads.maintenance import ThreadMaintenance
from sika.runtime.threads.state import ThreadStates
from sika.services.authorization import Authorizer
from sika.services.threads import ThreadService
from sika.storage import messages as index
from sika.storage import shares, threads, users
from sika.storage.access import AccessFilter
from sika.storage.database import Database
from sika.storage.records import LEAD_GRAPH_ID, Json, Share, SharedMessage, Thread, now
from sika.workspace import images
from sika.workspace import shares as copies
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.quota import DiskQuota, RoomCheck, any_size
from sika.workspace.workspaces import Workspaces

_ID_BYTES = 20
# An id opens its link, so a log gets only this much of it.
LOGGED_ID_CHARS = 8


@dataclass(frozen=True)
class SharedChat:
    share: Share
    messages: list[SharedMessage]
    owner_email: str | None  # only for a reader who has an account


@dataclass(frozen=True)
class ShareService:
    _config: LiveConfig
    _authorizer: Authorizer
    _database: Database
    _threads: ThreadService
    _states: ThreadStates
    _maintenance: ThreadMaintenance
    _workspaces: Workspaces
    _quota: DiskQuota

    @property
    def allows_public(self) -> bool:
        return self._config.settings.sharing.allow_public_links

    async def create(self, principal: Principal, thread_id: str, *, is_public: bool) -> Share:
        """Makes a link to the branch that an idle thread shows, with copies of its files."""
        await self._authorizer.authorize(principal, "shares", "create")
        thread = await self._threads.get(principal, thread_id, "update")
        if is_public and not self.allows_public:
            problem = "public: an admin has not allowed public links (sharing.allow_public_links)."
            raise ForbiddenError(problem).coded("public_links_off")
        async with self._states.idle(thread) as thread:
            await self._make_room(thread)
            share = await self._snapshot(thread, is_public)
        _audit("share_created", share, principal)
        return share

    async def own(self, principal: Principal, thread_id: str | None = None) -> list[Share]:
        """Lists the links to the principal's threads, or to one of them."""
        await self._authorizer.authorize(principal, "shares", "search")
        if thread_id:
            await self._threads.get(principal, thread_id)
        access = await self._authorizer.authorize(principal, "threads", "search", {"metadata": {}})
        return await self._database.read(shares.matching, access, thread_id)

    async def revoke(self, principal: Principal, share_id: str) -> None:
        """Deletes a link and its files. The copies that readers have made are theirs, and stay."""
        await self._authorizer.authorize(principal, "shares", "delete")
        share = await self._database.read(shares.find, share_id)
        if share is None or share.owner_id != principal.user_id:
            raise NotFoundError("Share", share_id)
        await self._database.write_deletion(shares.delete, share_id)
        _audit("share_revoked", share, principal)
        await asyncio.to_thread(copies.remove, self._workspaces.of(share.owner_id, share.thread_id), share_id)

    async def is_public(self, share_id: str) -> bool:
        """Whether a link opens without a login just now."""
        share = await self._database.read(shares.find, share_id) if self.allows_public else None
        return share is not None and share.is_public

    async def read(self, reader: Principal | None, share_id: str) -> SharedChat:
        share = await self._find(reader, share_id)

        def read(db: Connection) -> SharedChat:
            email = users.get(db, share.owner_id).email if reader and reader.claims is None else None
            return SharedChat(share, shares.messages_of(db, share_id), email)

        return await self._database.read(read)

    async def files_of(self, reader: Principal | None, share_id: str) -> ThreadFiles:
        return self._files_of(await self._find(reader, share_id))

    async def open(
        self, reader: Principal | None, share_id: str, path: VirtualPath, message_id: str | None
    ) -> BinaryIO:
        """Opens one of a link's files, or a picture as that message showed it."""
        files = await self.files_of(reader, share_id)
        if message_id:
            return await asyncio.to_thread(images.open_for_message, files, message_id, path)
        return await asyncio.to_thread(files.open, path)

    async def copy(self, principal: Principal, share_id: str) -> Thread:
        """Makes a thread of the principal's own from what the link holds, and from nothing else."""
        chat = await self.read(principal, share_id)
        async with self._new_thread(principal, chat) as target:
            async with self._quota.writing(principal.user_id) as require_room:
                await self._copy_files(chat, target, require_room)
            await self._find(principal, share_id)  # If it was revoked meanwhile, files are missing.
        _audit("share_copied", chat.share, principal)
        return target

    async def hand_on(self, thread: Thread, heir: Principal) -> None:
        """Moves a thread's links to a copy of the newest, which is the heir's. It authorizes nothing.

        The thread itself has what was never shared, such as later messages, uploads and its owner's memory.
        """
        links = await self._database.read(shares.matching, AccessFilter(thread.owner_id), thread.thread_id)
        if not links:
            return
        chat = SharedChat(links[0], await self._database.read(shares.messages_of, links[0].share_id), None)
        async with self._new_thread(heir, chat) as target:
            await self._copy_files(chat, target, any_size)
            old, new = (self._workspaces.of(each.owner_id, each.thread_id) for each in (thread, target))
            await asyncio.to_thread(copies.copy_all, old, new)
            await self._database.write(shares.move, thread.thread_id, target.thread_id)

    @asynccontextmanager
    async def _new_thread(self, principal: Principal, chat: SharedChat) -> AsyncIterator[Thread]:
        """Makes a thread with a link's messages, and deletes it again if the block fails."""
        steps = await asyncio.to_thread(_first_steps, chat)
        thread = await self._threads.create(principal, None, {"graph_id": LEAD_GRAPH_ID}, supersteps=steps)
        try:
            yield thread
            await self._database.write(threads.mark_unindexed, thread.thread_id)
        except Exception:
            await self._maintenance.delete(thread)
            raise

    async def _copy_files(self, chat: SharedChat, thread: Thread, require_room: RoomCheck) -> None:
        source, target = self._files_of(chat.share), self._workspaces.of(thread.owner_id, thread.thread_id)
        await asyncio.to_thread(copies.copy_shown, source, target, chat.messages, require_room)

    async def _find(self, reader: Principal | None, share_id: str) -> Share:
        share = await self._database.read(shares.find, share_id)
        if share and share.is_public and self.allows_public:
            return share
        if reader:
            await self._authorizer.authorize(reader, "shares", "read")
        if not (reader and share):
            raise NotFoundError("Share", share_id)
        return share

    def _files_of(self, share: Share) -> ThreadFiles:
        return copies.files_of(self._workspaces.of(share.owner_id, share.thread_id), share.share_id)

    async def _make_room(self, thread: Thread) -> None:
        """Refuses a thread that has all the links that it may have, and clears away what a crash left."""
        files = self._workspaces.of(thread.owner_id, thread.thread_id)
        stored = await asyncio.to_thread(
            copies.stored_ids, files
        )  # First, so that no later link is among them.
        known = await self._database.read(shares.matching, AccessFilter(thread.owner_id), thread.thread_id)
        if len(known) >= (limit := self._config.settings.sharing.max_links):
            problem = f"A thread may have at most {limit} links (sharing.max_links). Revoke one first."
            raise ConflictError(problem).coded("too_many_shares", limit=limit)
        for share_id in stored - {share.share_id for share in known}:
            await asyncio.to_thread(copies.remove, files, share_id)

    async def _snapshot(self, thread: Thread, is_public: bool) -> Share:
        owner_id, thread_id, share_id = thread.owner_id, thread.thread_id, secrets.token_hex(_ID_BYTES)
        rows = await self._states.with_results(await self._database.read(index.whole, thread))
        said = await asyncio.to_thread(shared_messages, [row.content for row in rows])
        others = await self._database.read(shares.runs_of_other_branches, thread_id)
        source, limit = self._workspaces.of(owner_id, thread_id), self._config.settings.sharing.max_bytes
        try:
            async with self._quota.writing(owner_id) as within_quota:
                require_room = partial(_require_room, limit, within_quota)
                copied = await asyncio.to_thread(
                    copies.snapshot, source, share_id, said, require_room, others
                )
            said = [replace(each, files=[path for path in each.files if path in copied]) for each in said]
            share = Share(share_id, thread_id, owner_id, thread.title, is_public, copied, now())
            await self._database.write(shares.add, share, said)
        except Exception:
            await asyncio.to_thread(copies.remove, source, share_id)
            raise
        return share


def _require_room(limit: int, within_quota: RoomCheck, size: int) -> None:
    if size > limit:
        problem = f"A link may hold at most {limit} bytes of files (sharing.max_bytes)."
        raise TooLargeError(problem).coded("share_too_large")
    within_quota(size)


def _first_steps(chat: SharedChat) -> list[list[StateUpdate]]:
    """Gives the updates that make a copy's state, each within the limit on messages."""
    said = transcript_of(chat.messages)
    rest: Json = {"artifacts": [path for message in chat.messages for path in message.files]}
    rest |= {"title": chat.share.title} if chat.share.title else {}
    return [
        [StateUpdate(rest | {"messages": said[start : start + MAX_MESSAGES]}, "model")]
        for start in range(0, len(said), MAX_MESSAGES)
    ]


def _audit(event: str, share: Share, by: Principal) -> None:
    link = share.share_id[:LOGGED_ID_CHARS]
    audit(event, share=link, thread_id=share.thread_id, public=share.is_public, by=by.email)
