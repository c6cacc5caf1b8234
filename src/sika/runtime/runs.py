"""The RunManager: admits runs, stops them, and reads them back."""

from contextlib import suppress
from uuid import uuid4

from sqlalchemy import Connection

from sika.config.live import LiveConfig
from sika.config.settings import MultitaskStrategy
from sika.errors import ConflictError, NotFoundError
from sika.runtime import lifecycle
from sika.runtime.bridge import StreamBridge
from sika.runtime.dispatch import Dispatcher
from sika.runtime.graphs import GraphRegistry
from sika.runtime.request import RunRequest
from sika.runtime.states import ThreadStates
from sika.storage import assistants, runs, threads
from sika.storage.database import Database
from sika.storage.records import Json, Run, RunStatus, StopReason, User, Visibility, now


class RunManager:
    def __init__(
        self,
        config: LiveConfig,
        database: Database,
        graphs: GraphRegistry,
        states: ThreadStates,
        dispatcher: Dispatcher,
        bridge: StreamBridge,
    ) -> None:
        self._config = config
        self._database = database
        self._graphs = graphs
        self._states = states
        self._dispatcher = dispatcher
        self._bridge = bridge

    async def start(
        self,
        user: User,
        thread_id: str,
        assistant_id: str,
        request: RunRequest,
        *,
        metadata: Json,
        strategy: MultitaskStrategy | None = None,
        create_as: Visibility | None = None,
    ) -> Run:
        """Once this returns, the run is stored and will reach a final status, across restarts if need be."""
        settings = self._config.settings
        if request.checkpoint_id:
            await self._states.get(user, thread_id, {"checkpoint_id": request.checkpoint_id})

        def admit(db: Connection) -> lifecycle.Admission:
            assistant = assistants.get(db, user.user_id, assistant_id)
            source, whole = self._graphs[assistant.graph_id], request.on_top_of(assistant)
            whole.check(source, settings)
            if (
                whole.resumes
                and (thread := threads.lock_by_id(db, thread_id))
                and thread.owner_id == user.user_id
            ):
                whole = whole.answering(source, thread)
            run = Run(
                run_id=str(uuid4()),
                thread_id=thread_id,
                owner_id=user.user_id,
                assistant_id=assistant.assistant_id,
                graph_id=assistant.graph_id,
                multitask_strategy=strategy or settings.runs.multitask_strategy,
                metadata=metadata,
                kwargs=whole.model_dump(exclude_defaults=True),
                created_at=now(),
                updated_at=now(),
            )
            return lifecycle.admit(db, user, run, whole, create_as, settings.limits)

        admission = await self._database.write(admit)
        for earlier in admission.displaced:
            self._dispatcher.signal(earlier)
        self._dispatcher.dispatch(admission.run, admission.claim)
        return admission.run

    async def get(self, user: User, thread_id: str | None, run_id: str) -> Run:
        return await self._database.read(runs.get, user.user_id, thread_id, run_id)

    async def of_thread(
        self, user: User, thread_id: str, *, status: RunStatus | None, limit: int, offset: int
    ) -> list[Run]:
        def query(db: Connection) -> list[Run]:
            threads.get(db, user.user_id, thread_id)
            return runs.of_thread(db, user.user_id, thread_id, status=status, limit=limit, offset=offset)

        return await self._database.read(query)

    async def cancel(self, user: User, thread_id: str, run_id: str, reason: StopReason) -> Run:
        run = await self._database.write(lifecycle.cancel, user.user_id, thread_id, run_id, reason)
        self._dispatcher.signal(run)
        return run

    async def cancel_if_active(self, user: User, run: Run) -> None:
        with suppress(ConflictError, NotFoundError):
            await self.cancel(user, run.thread_id, run.run_id, StopReason.INTERRUPT)

    async def cancel_all_of(self, user: User) -> None:
        # From the back of each queue, so that no waiting run gets its turn.
        for run in reversed(await self._database.read(runs.active_of, user.user_id)):
            await self.cancel_if_active(user, run)

    async def delete(self, user: User, thread_id: str, run_id: str) -> None:
        await self._database.write(runs.delete, user.user_id, thread_id, run_id)
        self._bridge.forget(run_id)

    async def recover(self) -> None:
        """Take up every unfinished run that no task is working on."""
        for run in await self._database.read(runs.all_active):
            self._dispatcher.dispatch(run)

    async def drain(self) -> None:
        await self._dispatcher.drain(self._config.settings.runs.drain_seconds)
