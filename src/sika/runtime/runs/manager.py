"""The RunManager: admits runs, stops them, and reads them back."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import Connection

from sika.config.live import LiveConfig
from sika.errors import ConflictError, NotFoundError
from sika.runtime.graph_user import remembered
from sika.runtime.graphs import GraphRegistry
from sika.runtime.runs import lifecycle
from sika.runtime.runs.dispatch import Dispatcher
from sika.runtime.runs.request import RunRequest, RunSpec
from sika.runtime.runs.webhooks import check_address
from sika.runtime.streaming.log import StreamBridge
from sika.runtime.threads.state import ThreadStates
from sika.storage import assistants, runs, threads
from sika.storage.database import Database
from sika.storage.records import Assistant, Run, RunStatus, StopReason, User, now
from sika.telemetry.runs import note_accepted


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

    async def start(self, user: User, order: RunSpec) -> Run:
        """Once this returns, the run is stored and will reach a final status, across restarts if need be."""
        return (await self.start_together([(user, order)]))[0]

    async def start_together(self, orders: Sequence[tuple[User, RunSpec]]) -> list[Run]:
        """If one is refused, none is started."""
        for user, order in orders:
            if checkpoint_id := order.request.checkpoint_id:
                await self._states.require_checkpoint(user, order.thread_id, checkpoint_id)
        admissions = await self._database.write(lambda db: [self.admit(db, *each) for each in orders])
        return [self.launch(admission) for admission in admissions]

    def vetted(self, db: Connection, user: User, order: RunSpec) -> tuple[Assistant, RunRequest]:
        """The request with its assistant's options laid under it."""
        assistant = assistants.get(db, order.assistant_owner or user.user_id, order.assistant_id)
        request = order.request.on_top_of(assistant)
        request.check(self._graphs[assistant.graph_id], self._config.settings)
        if request.webhook:
            check_address(request.webhook, self._config.settings)
        return assistant, request

    def admit(self, db: Connection, user: User, order: RunSpec) -> lifecycle.Admission:
        """The first half of `start`, inside the caller's transaction. `launch` follows the commit."""
        settings, created = self._config.settings, now()
        assistant, request = self.vetted(db, user, order)
        goes_on = request.resumes or request.has_resuming_parent
        if goes_on and (thread := threads.find(db, user.user_id, order.thread_id)):
            request = request if request.resumes else request.following_parent(thread)
            request = request.answering(self._graphs[assistant.graph_id], thread)
        run = Run(
            run_id=str(uuid4()),
            thread_id=order.thread_id,
            owner_id=user.user_id,
            assistant_id=assistant.assistant_id,
            graph_id=assistant.graph_id,
            multitask_strategy=order.strategy or settings.runs.multitask_strategy,
            metadata=order.metadata,
            kwargs=request.model_dump(exclude_defaults=True),
            created_at=created,
            updated_at=created,
            due_at=created + timedelta(seconds=order.after_seconds) if order.after_seconds else None,
            visitor=remembered(user),
            webhook_due_at=created if request.webhook else None,
        )
        admission = lifecycle.admit(db, user, run, request, order.create_as, settings.limits)
        self._dispatcher.enqueue(db, admission.run)
        return admission

    def launch(self, admission: lifecycle.Admission) -> Run:
        note_accepted(admission.run)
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

    async def cancel(
        self, user: User, thread_id: str, run_id: str, reason: StopReason, why: str | None = None
    ) -> Run:
        run = await self._database.write(lifecycle.cancel, user.user_id, thread_id, run_id, reason, why)
        self._dispatcher.signal(run)
        return run

    async def cancel_if_active(self, user: User, run: Run, reason: StopReason = StopReason.INTERRUPT) -> None:
        with suppress(ConflictError, NotFoundError):
            await self.cancel(user, run.thread_id, run.run_id, reason)

    async def cancel_all_of(self, user: User) -> None:
        # From the back of each queue, so that no waiting run gets its turn.
        for run in reversed(await self._database.read(runs.active_of, user.user_id)):
            await self.cancel_if_active(user, run)

    async def delete(self, user: User, thread_id: str, run_id: str) -> None:
        await self._database.write(runs.delete, user.user_id, thread_id, run_id)
        self._bridge.forget(run_id)

    async def drain(self) -> None:
        await self._dispatcher.drain(self._config.settings.runs.drain_seconds)
