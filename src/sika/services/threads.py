"""Threads, with their state, their messages and their streams."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from langgraph.types import StateUpdate
from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.errors import SikaError
from sika.runtime import wire
from sika.runtime.streaming.changes import ChangeFeed
from sika.runtime.streaming.events import Event
from sika.runtime.streaming.follower import RunFollower, ThreadFollower, ThreadStreamMode
from sika.runtime.streaming.protocol import Cursor, subscribe
from sika.runtime.threads import branches, transcript
from sika.runtime.threads.maintenance import ThreadMaintenance
from sika.runtime.threads.state import ThreadStates, require_idle
from sika.services.assistants import AssistantService
from sika.services.authorization import Action, Authorizer
from sika.storage import feedback, messages, runs, sql, threads, usage
from sika.storage.database import Database
from sika.storage.records import Feedback, Json, MessageRow, Page, Run, Thread, ThreadStatus

# How many threads a search by `values` loads at a time.
_CANDIDATES = 200


@dataclass(frozen=True)
class MessagePage:
    rows: list[MessageRow]
    has_more: bool
    feedback: dict[str, Feedback]  # the reader's own, by message id
    errors: dict[str, Json]  # of failed runs, by the id of the message at which each failed


@dataclass(frozen=True)
class ThreadService:
    _authorizer: Authorizer
    _database: Database
    _assistants: AssistantService
    _states: ThreadStates
    _maintenance: ThreadMaintenance
    _follower: ThreadFollower
    _run_follower: RunFollower
    _changes: ChangeFeed

    async def create(
        self,
        principal: Principal,
        thread_id: str | None,
        metadata: Json,
        *,
        reuse: bool = False,
        assistant_id: str | None = None,
        ttl: Json | None = None,
        supersteps: Sequence[Sequence[StateUpdate]] = (),
    ) -> Thread:
        """Makes a thread, with `supersteps` as its first state. With `reuse`, a taken id gives that one."""
        id_, if_exists = thread_id or str(uuid4()), "do_nothing" if reuse else "raise"
        value: Json = {"thread_id": id_, "metadata": metadata, "if_exists": if_exists, "ttl": ttl}
        access = await self._authorizer.authorize(principal, "threads", "create", value)
        if assistant_id:
            assistant = await self._assistants.runnable(principal, assistant_id)
            value["metadata"] |= {"assistant_id": assistant.assistant_id, "graph_id": assistant.graph_id}

        def create(db: Connection) -> Thread | None:
            if thread_id and reuse:
                sql.lock_name(db, f"thread {id_}")
                if threads.is_taken(db, id_):
                    return None
            return threads.create(db, principal.user_id, id_, value["metadata"], ttl=value["ttl"])

        if (thread := await self._database.write(create)) is None:
            await self._authorizer.owner_of(access, "threads", id_)
            return await self.get(principal, id_)
        if not supersteps:
            return thread
        try:
            await self._states.apply(principal, thread, {}, supersteps)
        except SikaError:
            await self._maintenance.delete(thread)
            raise
        return await self._database.read(threads.get, thread.owner_id, id_)

    async def get(self, principal: Principal, thread_id: str, action: Action = "read") -> Thread:
        """Finds a thread, if the principal may take `action` on it."""
        owner_id = await self._authorizer.thread_owner(principal, thread_id, action, {})
        return await self._database.read(threads.get, owner_id, thread_id)

    async def find(self, principal: Principal, thread_id: str, action: Action = "read") -> Thread | None:
        """Like `get`, but gives None for an id that is still free."""
        owner_id = await self._authorizer.thread_owner(principal, thread_id, action, {}, may_be_new=True)

        def find(db: Connection) -> Thread | None:
            return threads.get(db, owner_id, thread_id) if threads.is_taken(db, thread_id) else None

        return await self._database.read(find)

    async def search(self, principal: Principal, filters: Json, page: Page) -> list[Thread]:
        query = await self._query(principal, filters)
        if not (wanted := filters["values"]):
            return await self._database.read(sql.page_as, Thread, query, page)
        # The state is in checkpoints, where no query can look.
        found: list[Thread] = []
        candidates, end = replace(page, limit=_CANDIDATES, offset=0), page.offset + page.limit
        while len(found) < end and (
            some := await self._database.read(sql.page_as, Thread, query, candidates)
        ):
            found += [
                each for each in some if sql.holds(wire.plain(await self.values(principal, each)), wanted)
            ]
            candidates = replace(candidates, offset=candidates.offset + _CANDIDATES)
        return found[page.offset : end]

    async def count(self, principal: Principal, filters: Json) -> int:
        if filters["values"]:
            return len(await self.search(principal, filters, Page("thread_id")))
        return await self._database.read(sql.count, await self._query(principal, filters))

    async def update(
        self, principal: Principal, thread_id: str, metadata: Json, title: str | None, ttl: Json | None
    ) -> Thread:
        value: Json = {"metadata": metadata}
        owner_id = await self._authorizer.thread_owner(principal, thread_id, "update", value)
        return await self._database.write(threads.patch, owner_id, thread_id, value["metadata"], title, ttl)

    async def copy(self, principal: Principal, thread_id: str) -> Thread:
        source = await self.get(principal, thread_id)
        value: Json = {"thread_id": None, "metadata": dict(source.metadata)}
        await self._authorizer.authorize(principal, "threads", "create", value)
        return await self._maintenance.copy(source, principal.user_id, value["metadata"])

    async def delete(self, principal: Principal, *thread_ids: str) -> None:
        """Deletes the threads, or none if one of them is refused."""
        await self._maintenance.delete(*[await self.get(principal, each, "delete") for each in thread_ids])

    async def prune(self, principal: Principal, *thread_ids: str) -> None:
        """Removes the history of the threads, or of none if one of them is refused or busy."""
        found = [await self.get(principal, thread_id, "delete") for thread_id in thread_ids]
        for thread in found:
            require_idle(thread)
        for thread in found:
            await self._maintenance.prune(thread)

    async def values(self, principal: Principal, thread: Thread) -> Any:
        return await self._states.values(principal, thread)

    async def latest_run(self, thread: Thread) -> Run | None:
        return await self._database.read(runs.latest, thread.thread_id)

    def needs_resume(self, thread: Thread) -> bool:
        """Whether a front end has to send the next input as `command.resume` for it to be an answer."""
        is_waiting = thread.status is not ThreadStatus.BUSY and bool(thread.open_interrupts)
        return is_waiting and not self._states.source_of(thread).takes_input_as_answer

    async def state(self, principal: Principal, thread_id: str, address: Json, *, subgraphs: bool) -> Json:
        return await self._states.get(
            principal, await self.get(principal, thread_id), address, subgraphs=subgraphs
        )

    async def history(
        self,
        principal: Principal,
        thread_id: str,
        address: Json,
        before: str,
        metadata: Json | None,
        limit: int,
    ) -> AsyncIterator[Json]:
        thread = await self.get(principal, thread_id)
        return self._states.history(principal, thread, address, before=before, metadata=metadata, limit=limit)

    async def update_state(
        self, principal: Principal, thread_id: str, address: Json, values: Any, as_node: str | None
    ) -> Json:
        thread = await self.get(principal, thread_id, "update")
        return await self._states.update(principal, thread, address, values, as_node)

    async def messages(
        self,
        principal: Principal,
        thread_id: str,
        run_id: str | None,
        before: int | None,
        after: int | None,
        limit: int,
    ) -> MessagePage:
        thread = await self.get(principal, thread_id)
        is_busy = thread.status is ThreadStatus.BUSY
        live = transcript.messages_in(await self.values(principal, thread)) if is_busy else None

        def read(db: Connection) -> MessagePage:
            rows, more = transcript.page(
                db, thread, live, run_id=run_id, before=before, after=after, limit=limit
            )
            given, run_ids = (
                feedback.of_thread(db, thread_id, principal.user_id),
                {row.run_id for row in rows},
            )
            # Feedback goes with the message that it names, or else with its run's last reply.
            about = {
                each.message_id or messages.last_reply_id(db, thread_id, each.run_id) or "": each
                for each in given
                if each.message_id or each.run_id in run_ids
            }
            about.pop("", None)
            errors = runs.failed_after(db, thread_id, [row.message_id for row in rows if row.message_id])
            return MessagePage(rows, more, about, errors)

        page = await self._database.read(read)
        return replace(page, rows=await self._states.with_results(page.rows))

    async def forks(self, principal: Principal, thread_id: str) -> list[branches.Fork]:
        await self.get(principal, thread_id)
        return await self._database.read(branches.forks_of, thread_id)

    async def switch_branch(self, principal: Principal, thread_id: str, message_id: str) -> None:
        await self._states.switch(principal, await self.get(principal, thread_id, "update"), message_id)

    async def changes(self, principal: Principal) -> AsyncIterator[list[Event]]:
        await self._authorizer.authorize(principal, "threads", "search", {"metadata": {}})
        return self._changes.events(principal.user_id)

    async def usage(self, principal: Principal, thread_id: str) -> list[list[Json]]:
        """Lists the token usage of each of a thread's runs."""
        return await self._database.read(
            usage.of_thread, (await self.get(principal, thread_id)).owner_id, thread_id
        )

    async def events(
        self,
        principal: Principal,
        thread_id: str,
        modes: Collection[ThreadStreamMode],
        last_event_id: str | None,
    ) -> AsyncIterator[list[Event]]:
        return await self._follower.events(
            principal, await self.get(principal, thread_id), modes, last_event_id
        )

    async def subscribe(
        self, principal: Principal, thread_id: str, cursors: Collection[Cursor]
    ) -> AsyncIterator[list[Event]]:
        """Opens one stream of the thread-scoped protocol for the cursors. The thread need not exist yet."""
        thread = await self.find(principal, thread_id)
        owner_id = thread.owner_id if thread else principal.user_id
        latest = await self._database.read(runs.newest_in_line, thread_id)
        position = min(cursor.place(latest) for cursor in cursors)
        is_owed = any(cursor.is_within_run for cursor in cursors if cursor.position == position)
        in_turn = self._follower.runs(principal, owner_id, thread_id, position, is_owed=is_owed)
        return subscribe(in_turn, self._run_follower, cursors)

    async def _query(self, principal: Principal, filters: Json) -> sql.Query:
        value = filters | {"metadata": dict(filters["metadata"] or {})}
        access = await self._authorizer.authorize(principal, "threads", "search", value)
        return threads.matching(
            access,
            ids=filters["ids"],
            status=filters["status"],
            metadata=value["metadata"],
            in_title=filters["query"],
        )
