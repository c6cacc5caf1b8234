"""Runs: the one way to start them, and reading, cancelling and rating them."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from uuid import NAMESPACE_OID, uuid4, uuid5

from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.errors import AuthHandlerError, ConflictError, ForbiddenError, NotFoundError, UnavailableError
from sika.runtime.graphs import GraphRegistry
from sika.runtime.runs import lifecycle
from sika.runtime.runs.dispatch import Dispatcher
from sika.runtime.runs.limits import lock_limits
from sika.runtime.runs.request import RunRequest, RunSpec
from sika.runtime.runs.webhooks import check_address
from sika.runtime.streaming.log import StreamBridge
from sika.runtime.threads.state import ThreadStates
from sika.services.assistants import AssistantService
from sika.services.authorization import Action, Authorizer
from sika.storage import feedback, runs, threads
from sika.storage.database import Database
from sika.storage.records import Assistant, Feedback, Json, Run, RunStatus, StopReason, now
from sika.telemetry.runs import note_accepted
from sika.workspace import drafts
from sika.workspace.workspaces import Workspaces

OnAdmit = Callable[[Connection, Run], object]


@dataclass(frozen=True)
class AuthorizedRun:
    spec: RunSpec  # as the `Auth` handler left it
    assistant: Assistant
    owner_id: str


@dataclass(frozen=True)
class RunService:
    _config: LiveConfig
    _authorizer: Authorizer
    _database: Database
    _assistants: AssistantService
    _graphs: GraphRegistry
    _states: ThreadStates
    _dispatcher: Dispatcher
    _bridge: StreamBridge
    _workspaces: Workspaces

    async def start(self, principal: Principal, spec: RunSpec, on_admit: OnAdmit = lambda *_: None) -> Run:
        """Starts a run, which will reach a final status, across restarts if need be.

        `on_admit` is called in the transaction that stores it, and can undo that by raising. With it a front
        end marks a message or a tick as handled, which then starts exactly one run.
        """
        return (await self.start_all(principal, [spec], on_admit))[0]

    async def start_all(
        self, principal: Principal, specs: Sequence[RunSpec], on_admit: OnAdmit = lambda *_: None
    ) -> list[Run]:
        """Starts all of the runs or, if one is refused, none."""
        authorized = [await self.authorize_start(principal, spec) for spec in specs]

        def admit(db: Connection) -> tuple[list[Run], list[lifecycle.Admission]]:
            found = [_sent_before(db, principal, each.spec) for each in authorized]
            new = [each for each, earlier in zip(authorized, found, strict=True) if earlier is None]
            admissions = [self._admit(db, principal, each) for each in new]
            for admission in admissions:
                on_admit(db, admission.run)
            self._send_drafts(new)
            admitted = iter(admissions)
            return [earlier or next(admitted).run for earlier in found], admissions

        started, admissions = await self._database.write(admit)
        for admission in admissions:
            note_accepted(admission.run)
            for earlier in admission.displaced:
                self._dispatcher.signal(earlier)
            self._dispatcher.dispatch(admission.run, admission.claim)
        return started

    def _send_drafts(self, authorized: Sequence[AuthorizedRun]) -> None:
        """Turns the drafts that the runs' messages name into uploads. Blocks.

        It is the last step of admission, so a refused run sends nothing and an admitted one finds its files.
        """
        checked = []
        for each in authorized:
            if names := list(drafts.named_in(each.spec.request.input)):
                files = self._workspaces.of(each.owner_id, each.spec.thread_id)
                checked.append((files, drafts.unsent(files, names)))
        for files, names in checked:
            drafts.send(files, names)

    async def authorize_start(self, principal: Principal, spec: RunSpec) -> AuthorizedRun:
        """Decides whether the principal may start a run, without starting it."""
        permissions = await self._authorizer.permissions(principal)
        assistant = await self._assistants.runnable(principal, spec.assistant_id, permissions)
        value: Json = {
            "thread_id": spec.thread_id,
            "assistant_id": assistant.assistant_id,
            "run_id": None,
            "status": "pending",
            "metadata": dict(spec.metadata),
            "multitask_strategy": spec.strategy or self._config.settings.default_strategy,
            "if_not_exists": "create" if spec.create_as else "reject",
            "after_seconds": spec.after_seconds,
            "kwargs": spec.request.model_dump(),
        }
        access = await self._authorizer.authorize(principal, "threads", "create_run", value)
        owner_id = await self._authorizer.owner_of(access, "threads", spec.thread_id, may_be_new=True)
        request = RunRequest.model_validate(value["kwargs"])
        if key := self._graphs[assistant.graph_id].model_key:
            whole = request.on_top_of(assistant)
            await self._authorizer.model(
                principal, (whole.config.configurable | whole.context).get(key), permissions
            )
        if request.checkpoint_id:
            thread = await self._database.read(threads.get, owner_id, spec.thread_id)
            await self._states.locate(principal, thread, {"checkpoint_id": request.checkpoint_id})
        spec = spec.model_copy(update={"metadata": value["metadata"], "request": request})
        return AuthorizedRun(spec, assistant, owner_id)

    def validate(self, authorized: AuthorizedRun) -> RunRequest:
        """Adds the assistant's options to the request, and checks it. A large input makes it block."""
        request = authorized.spec.request.on_top_of(authorized.assistant)
        request.check(self._graphs[authorized.assistant.graph_id], self._config.settings)
        if request.webhook:
            check_address(request.webhook, self._config.settings)
        return request

    def _admit(self, db: Connection, actor: Principal, authorized: AuthorizedRun) -> lifecycle.Admission:
        spec, assistant, request = authorized.spec, authorized.assistant, self.validate(authorized)
        source, settings, created = self._graphs[assistant.graph_id], self._config.settings, now()
        goes_on = request.resumes or request.has_resuming_parent
        if goes_on and (thread := threads.find(db, authorized.owner_id, spec.thread_id)):
            request = request if request.resumes else request.following_parent(thread)
            request = request.with_checked_answer(source, thread)
        run = Run(
            run_id=_id_for(actor, spec),
            thread_id=spec.thread_id,
            owner_id=authorized.owner_id,
            actor_id=actor.user_id,
            actor_claims=actor.stored_claims(),
            assistant_id=assistant.assistant_id,
            graph_id=assistant.graph_id,
            multitask_strategy=spec.strategy or settings.default_strategy,
            metadata=spec.metadata,
            kwargs=request.model_dump(exclude_defaults=True),
            created_at=created,
            updated_at=created,
            due_at=created + timedelta(seconds=spec.after_seconds) if spec.after_seconds else None,
            is_unattended=spec.is_unattended,
        )
        is_reply = source.takes_input_as_answer and request.input is not None
        # An answer that names its interrupts or its checkpoint cannot reach another question.
        may_answer = (is_reply or request.resumes) and not (request.answered_ids or request.checkpoint_id)
        admission = lifecycle.admit(db, actor, run, spec.create_as, settings.limits, may_answer=may_answer)
        self._dispatcher.enqueue(db, admission.run)
        return admission

    async def get(
        self,
        principal: Principal,
        thread_id: str | None,
        run_id: str,
        action: Action = "read",
        stop: StopReason | None = None,
    ) -> Run:
        """Finds a run, if the principal may take `action` on its thread."""
        thread_id = thread_id or await self._database.read(runs.thread_of, run_id)
        value = {"run_id": run_id} | ({"action": stop.value} if stop else {})
        try:
            owner_id = await self._authorizer.thread_owner(principal, thread_id, action, value)
        except NotFoundError:
            raise NotFoundError("Run", run_id) from None  # The caller may not know its thread's id.
        return await self._database.read(runs.get, owner_id, thread_id, run_id)

    async def of_thread(
        self,
        principal: Principal,
        thread_id: str,
        *,
        status: RunStatus | None,
        started: bool | None,
        limit: int,
        offset: int,
    ) -> list[Run]:
        owner_id = await self._authorizer.thread_owner(principal, thread_id, "read", {})

        def query(db: Connection) -> list[Run]:
            threads.get(db, owner_id, thread_id)
            return runs.of_thread(
                db, owner_id, thread_id, status=status, started=started, limit=limit, offset=offset
            )

        return await self._database.read(query)

    async def of_user(
        self, principal: Principal, *, status: RunStatus | None, limit: int, offset: int
    ) -> list[tuple[Run, str | None]]:
        """Lists the runs on the principal's own threads, each with its thread's title."""
        access = await self._authorizer.authorize(principal, "threads", "search", {"metadata": {}})
        return await self._database.read(runs.of_owner, access, status=status, limit=limit, offset=offset)

    async def cancel(
        self, principal: Principal, thread_id: str, run_id: str, reason: StopReason, why: str | None = None
    ) -> Run:
        run = await self.get(principal, thread_id, run_id, "update", reason)
        return await self._cancel(run, reason, why)

    async def cancel_matching(
        self,
        principal: Principal,
        reason: StopReason,
        thread_id: str | None,
        run_ids: Collection[str] = (),
        status: str | None = None,
    ) -> list[Run]:
        """Cancels the unfinished runs that match all that is given: a thread's, or else the principal's."""
        value: Json = {"thread_id": thread_id, "metadata": {}, "action": reason.value}
        access, me = (
            await self._authorizer.authorize(principal, "threads", "update", value),
            principal.user_id,
        )
        if thread_id:
            owner_id = await self._authorizer.owner_of(access, "threads", thread_id)
            await self._database.read(threads.get, owner_id, thread_id)
        for run_id in run_ids:
            await self.get(principal, thread_id, run_id, "update", reason)
        active = await self._database.read(
            lambda db: (
                runs.active(db, thread_id) if thread_id else runs.active_of(db, actor_id=me, owner_id=me)
            )
        )
        cancelled = []
        # From the back of each queue, so that no waiting run gets its turn.
        for run in reversed(active):
            if run.run_id in (run_ids or [run.run_id]) and status in (None, run.status):
                with suppress(ConflictError, NotFoundError):
                    if await self._authorizer.owner_of(access, "threads", run.thread_id) == run.owner_id:
                        cancelled.append(await self._cancel(run, reason))
        return cancelled

    async def abandon(self, principal: Principal, run: Run) -> None:
        """Cancels a run whose reader has left, if that reader started it or may cancel it."""
        with suppress(ConflictError, NotFoundError, ForbiddenError, AuthHandlerError):
            if run.actor_id != principal.user_id:
                await self.get(principal, run.thread_id, run.run_id, "update", StopReason.INTERRUPT)
            await self._cancel(run, StopReason.INTERRUPT)

    async def cancel_started_by(self, admin: Principal, user_id: str) -> None:
        await self._authorizer.authorize(admin, "server", "administer")
        self._bridge.wake_all()  # So that a disabled user's silent streams end.
        for run in reversed(await self._database.read(runs.active_of, actor_id=user_id)):
            with suppress(ConflictError, NotFoundError):
                await self._cancel(run, StopReason.INTERRUPT)

    async def _cancel(self, run: Run, reason: StopReason, why: str | None = None) -> Run:
        run = await self._database.write(
            lifecycle.cancel, run.owner_id, run.thread_id, run.run_id, reason, why
        )
        self._dispatcher.signal(run)
        return run

    async def delete(self, principal: Principal, thread_id: str, run_id: str) -> None:
        run = await self.get(principal, thread_id, run_id, "delete")
        await self._database.write(runs.delete, run.owner_id, thread_id, run_id)
        self._bridge.forget(run_id)

    async def feedback(self, principal: Principal, thread_id: str | None, run_id: str) -> list[Feedback]:
        await self.get(principal, thread_id, run_id)
        return await self._database.read(feedback.of_runs, [run_id])

    async def give_feedback(
        self,
        principal: Principal,
        thread_id: str,
        run_id: str,
        rating: int,
        comment: str | None,
        about: str | None,
    ) -> Feedback:
        """Rates a run, or the message in it whose id is `about`."""
        run = await self.get(principal, thread_id, run_id, "update")
        return await self._database.write(feedback.give, principal.user_id, run, rating, comment, about)

    async def delete_feedback(
        self, principal: Principal, thread_id: str, run_id: str, feedback_id: str | None = None
    ) -> None:
        await self.get(principal, thread_id, run_id, "update")
        await self._database.write(feedback.delete, principal.user_id, run_id, feedback_id)

    async def count_active(self, principal: Principal) -> dict[str, int]:
        """Counts the unfinished runs of all users, for the metrics."""
        await self._authorizer.authorize(principal, "server", "read_metrics")
        return await self._database.read(runs.count_active)

    async def drain(self) -> None:
        """Begins the shutdown: runs get time to finish, and the rest are suspended."""
        await self._dispatcher.drain()

    async def require_ready(self) -> None:
        """Raises UnavailableError unless this process can start runs and stream them."""
        if self._dispatcher.is_draining:
            raise UnavailableError("The server is shutting down.")
        await self._database.read(lambda db: db.exec_driver_sql("SELECT 1").close())
        self._bridge.require_up()


def _id_for(actor: Principal, spec: RunSpec) -> str:
    """Makes a run's id. A key always gives the same one, and that is how a repeat is recognised."""
    key = spec.idempotency_key
    return str(uuid5(NAMESPACE_OID, f"{actor.user_id} {spec.thread_id} {key}") if key else uuid4())


def _sent_before(db: Connection, actor: Principal, spec: RunSpec) -> Run | None:
    if not spec.idempotency_key:
        return None
    lock_limits(db, actor.user_id)  # The first request may still be in its transaction.
    earlier = runs.by_id(db, _id_for(actor, spec))
    if earlier and earlier.kwargs.get("input") != spec.request.input:
        raise ConflictError("Idempotency-Key: it has been used on this thread with another input.").coded(
            "key_reused"
        )
    return earlier
