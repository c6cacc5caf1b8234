"""One attempt at a run: streaming the graph, and saying how that ended.

The one function that executes a run.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.errors import ParentCommand

from sika.concurrency import RECANCEL_SECONDS
from sika.config.live import LiveConfig
from sika.config.settings import Settings
from sika.errors import LostOwnershipError, OutageError, RunError, SikaError, UnavailableError
from sika.runtime import wire
from sika.runtime.graphs import GraphRegistry
from sika.runtime.runs import lifecycle
from sika.runtime.runs.checkpoints import RunState
from sika.runtime.runs.lifecycle import ROLLED_BACK, Claim, Outcome, StateSummary
from sika.runtime.runs.limits import Meter
from sika.runtime.runs.request import RunRequest, fitted_context, for_hosted
from sika.runtime.streaming.log import RunLog, id_before
from sika.runtime.streaming.recorder import Recorder
from sika.runtime.threads import transcript
from sika.storage.checkpoints import Checkpointer, RestorePoint
from sika.storage.database import Database
from sika.storage.records import Fence, Run, RunStatus, StopReason
from sika.telemetry.runs import RunTelemetry
from sika.telemetry.service import Telemetry

logger = logging.getLogger(__name__)

Abort = asyncio.Future[StopReason]


class AttemptsExhaustedError(RunError):
    def __init__(self, attempts: int) -> None:
        super().__init__(
            f"The server stopped during each of this run's {attempts} attempts. Send it again.",
            "attempts_exhausted",
        )


class Attempt:
    def __init__(
        self,
        claim: Claim,
        start: RestorePoint,
        log: RunLog,
        graphs: GraphRegistry,
        checkpointer: Checkpointer,
        settings: Settings,
        watch: RunTelemetry,
    ) -> None:
        self._run = run = claim.run
        self._checkpointer = checkpointer
        self._settings = settings
        self._request = RunRequest.of(run)
        self._state = RunState(claim, start, self._request, graphs, checkpointer, settings)
        self._is_built_in = graphs.is_built_in(run.graph_id)
        self.recorder = Recorder(log, self._request, claim.title, is_built_in=self._is_built_in)
        self.meter = Meter(claim.tokens_left, watch.first_token)
        self._callbacks = [self.meter, *watch.callbacks]
        self._head: str | None = None

    async def play(self, abort: Abort) -> Outcome:
        try:
            reason = self._run.stop_reason or await self._stream_until(abort)
            return await (self._completed() if reason is None else self.stopped(reason))
        except OutageError:
            raise
        except LostOwnershipError:
            return Outcome(RunStatus.PENDING, StopReason.LOST_OWNERSHIP)
        except Exception as error:
            return await self._failed(error)

    async def stopped(self, reason: StopReason) -> Outcome:
        if reason is StopReason.ROLLBACK:
            return await self._roll_back()
        if not reason.by_user and reason is not StopReason.TIMEOUT:
            return Outcome(RunStatus.PENDING, reason)
        await self._state.reopen_questions()
        await self._state.keep_what_was_seen(self.recorder.unfinished_answers)
        state = await self._announce_state()
        if reason is StopReason.INTERRUPT:
            return Outcome(RunStatus.INTERRUPTED, reason, state=state)
        limit = self._settings.runs.timeout_seconds
        message = f"The run took longer than {limit:g} seconds (runs.timeout_seconds)."
        return Outcome(RunStatus.TIMEOUT, reason, wire.error("RunTimeout", message, "run_timeout"), state)

    async def _stream_until(self, abort: Abort) -> StopReason | None:
        limits = self._settings.runs
        if self._run.attempt > limits.max_attempts:
            await self._state.keep_what_was_seen(self.recorder.unfinished_answers)
            raise AttemptsExhaustedError(self._run.attempt - 1)
        if (beginning := await self._state.begin()) is None:
            return None
        write_behind = self._request.durability != "sync"
        async with self._checkpointer.lease(self._run.thread_id, write_behind=write_behind) as checkpointer:
            config = self._state.config(checkpointer, beginning.fork_from)
            streaming = asyncio.create_task(self._stream(beginning.graph_input, config))
            either: list[asyncio.Future[Any]] = [streaming, abort]
            await asyncio.wait(either, timeout=limits.timeout_seconds, return_when="FIRST_COMPLETED")
            if streaming.done():
                if streaming.cancelled():
                    raise RunError("A node of the graph raised CancelledError.", "graph_error")
                streaming.result()
                self._head = checkpointer.last_root_id
                return None
            await self._stop(streaming)
            return abort.result() if abort.done() else StopReason.TIMEOUT

    async def _stop(self, streaming: asyncio.Task[None]) -> None:
        """Waits for a tool that is slow to stop, but insists with a model call.

        On Python 3.11, the `wait_for` in a model's client swallows a stop that arrives together with a chunk.
        """
        streaming.cancel()
        stopped = asyncio.gather(streaming, return_exceptions=True)
        while not (await asyncio.wait([stopped], timeout=RECANCEL_SECONDS))[0]:
            for caller in [*self.meter.callers.values()]:
                caller.cancel()

    async def _stream(self, graph_input: Any, config: RunnableConfig) -> None:
        request, recorder = self._request, self.recorder
        async with self._state.graph("threads.create_run") as graph:
            if not self._is_built_in:
                config, recorder.output_channels = for_hosted(request, graph, config), graph.output_channels
            stream = (
                partial(graph.astream_events, version="v2") if recorder.wants_events else graph.astream
            )(
                graph_input,
                {**config, "callbacks": self._callbacks},
                context=fitted_context(graph.context_schema, config, self._state.context),
                stream_mode=cast(Any, recorder.modes),
                subgraphs=recorder.wants_subgraphs,
                interrupt_before=request.interrupt_before,
                interrupt_after=request.interrupt_after,
                durability=request.durability,
            )
            try:
                async with aclosing(cast(AsyncGenerator[Any], stream)):
                    await recorder.take_all(stream)
            except ParentCommand as raised:
                recorder.hand_to_parent(raised.args[0])

    async def _completed(self) -> Outcome:
        values = self.recorder.values
        if self.recorder.paused or values is None or self._request.command or not self._head:
            state = StateSummary.of(await self._state.snapshot(), at_breakpoint=True)
        else:
            state = StateSummary(transcript.messages_in(values), self._head, transcript.title_in(values))
        return Outcome(RunStatus.SUCCESS, state=state)

    async def _roll_back(self) -> Outcome:
        try:
            await self._state.roll_back()
            state = await self._announce_state(at_breakpoint=None)
        except OutageError:
            raise
        except Exception as cause:
            logger.exception("Run %s could not be rolled back.", self._run.run_id)
            message = f"The run was cancelled, but the thread could not be restored: {cause}"
            return Outcome(
                RunStatus.ERROR, StopReason.ROLLBACK, wire.error("RollbackFailed", message, "storage_failed")
            )
        return Outcome(RunStatus.ERROR, StopReason.ROLLBACK, ROLLED_BACK, state)

    async def _failed(self, error: Exception) -> Outcome:
        expected = isinstance(error, SikaError)
        logger.warning("Run %s failed: %s", self._run.run_id, error, exc_info=None if expected else error)
        state = None
        try:
            await self._state.reopen_questions()
            snapshot = await self._state.made_readable(error)
            if await self._state.keep_failed_step(snapshot, self.recorder.unfinished_answers):
                snapshot = await self._state.snapshot()
            state = StateSummary.of(snapshot)
        except Exception:
            logger.exception("The state of thread %s could not be read.", self._run.thread_id)
        return Outcome(RunStatus.ERROR, error=wire.failure(error), state=state)

    async def _announce_state(self, at_breakpoint: bool | None = False) -> StateSummary:
        snapshot = await self._state.snapshot()
        self.recorder.record((), "values", snapshot.values)
        return StateSummary.of(snapshot, at_breakpoint=at_breakpoint)


class Worker:
    def __init__(
        self,
        config: LiveConfig,
        database: Database,
        checkpointer: Checkpointer,
        graphs: GraphRegistry,
        telemetry: Telemetry,
    ) -> None:
        self._config = config
        self._database = database
        self._checkpointer = checkpointer
        self._graphs = graphs
        self._telemetry = telemetry

    async def execute(self, run: Run, claim: lifecycle.Claim | None, log: RunLog, abort: Abort) -> None:
        """The caller holds the thread, and closes the log afterwards."""
        if (
            claim := claim or await self._database.write(lifecycle.claim, run, self._config.settings.limits)
        ) is None:
            return
        run = claim.run
        forked_from = run.kwargs.get("checkpoint_id") or ""
        checkpointer = self._checkpointer.behind(Fence(run.run_id, run.attempt))
        start = await checkpointer.restore_point(
            run.thread_id, run.run_id, forked_from, is_retry=run.attempt > 1
        )
        log.begin(id_before(run, run.attempt))
        log.append("metadata", {"run_id": run.run_id, "thread_id": run.thread_id, "attempt": run.attempt})

        with self._telemetry.watch(run, claim.queued_at or run.created_at) as watch:
            attempt = Attempt(claim, start, log, self._graphs, checkpointer, self._config.settings, watch)
            outcome = await attempt.play(abort)
            while (ended := await self._finish(run, replace(outcome, usage=attempt.meter.entries))) is None:
                outcome = await attempt.stopped(StopReason.ROLLBACK)
            watch.ended(ended, attempt.meter.entries)
        # Only now, so that a client who sees a pause or `end` reads the final state.
        attempt.recorder.finish(ended)
        for name, data in lifecycle.closing_events(ended):
            log.append(name, data)

    async def _finish(self, run: Run, outcome: lifecycle.Outcome) -> Run | None:
        try:
            return await self._database.write(lifecycle.finish, run, outcome)
        except UnavailableError:
            raise  # The sweep tries again.
        except Exception as error:
            # A state that cannot be indexed would fail every time, and keep the thread busy for good.
            logger.exception("The result of run %s could not be stored.", run.run_id)
            failure = wire.error(
                type(error).__name__, f"The run's result could not be stored: {error}", "storage_failed"
            )
            failed = replace(outcome, status=RunStatus.ERROR, error=failure, state=None)
            return await self._database.write(lifecycle.finish, run, failed)
