"""Executes one attempt at a run: streams its graph, and records how that ended."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.errors import ParentCommand

from sika.concurrency import RECANCEL_SECONDS
from sika.config.live import LiveConfig
from sika.config.settings import MAX_ATTEMPTS, Settings
from sika.errors import LostOwnershipError, OutageError, RunError, SikaError, UnavailableError
from sika.runtime import wire
from sika.runtime.graphs import RUN_KEY, AttemptHooks, GraphRegistry
from sika.runtime.runs import lifecycle
from sika.runtime.runs.attempts import check_attempts
from sika.runtime.runs.budgets import BudgetGuard
from sika.runtime.runs.checkpoints import RunCheckpoints
from sika.runtime.runs.lifecycle import ROLLED_BACK, Claim, Outcome, StateSummary
from sika.runtime.runs.meter import METER_KEY, Meter
from sika.runtime.runs.request import fitted_context, without_reserved
from sika.runtime.streaming.log import RunLog, id_before
from sika.runtime.streaming.model_events import ModelEventRelay
from sika.runtime.streaming.recorder import Recorder
from sika.runtime.threads import transcript
from sika.runtime.threads.branches import Departure
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.records import Fence, Run, RunStatus, StopReason
from sika.telemetry.service import Telemetry

logger = logging.getLogger(__name__)

# Is done when the attempt is to stop.
Abort = asyncio.Future[StopReason]


@dataclass(frozen=True)
class Worker:
    """Executes runs, in the same way on a single server and on a node of a cluster."""

    _config: LiveConfig
    _database: Database
    _checkpointer: Checkpointer
    _graphs: GraphRegistry
    _telemetry: Telemetry

    async def execute(self, claim: Claim, log: RunLog, abort: Abort) -> None:
        """Makes the claimed attempt. The caller holds the run's thread, and closes the log afterwards."""
        run, settings, source = claim.run, self._config.settings, self._graphs[claim.run.graph_id]
        checkpointer = self._checkpointer.fenced_by(Fence(run.run_id, run.attempt))
        before = await checkpointer.restore_point(
            run.thread_id, run.run_id, run.kwargs.get("checkpoint_id") or "", is_retry=run.attempt > 1
        )
        exhausted = await check_attempts(claim, settings.runs.max_attempts, self._database, checkpointer)
        checkpoints = RunCheckpoints(claim, before, self._graphs, checkpointer, settings)
        hooks = source.attempt_hooks(without_reserved(checkpoints.request.context))
        recorder = Recorder(log, checkpoints.request, hooks, partial(source.with_title, title=claim.title))
        log.begin(id_before(run, min(run.attempt, MAX_ATTEMPTS)))
        log.append("metadata", {"run_id": run.run_id, "thread_id": run.thread_id, "attempt": run.attempt})
        with self._telemetry.watch(run, claim.queued_at or run.created_at) as watch:
            meter = Meter(settings.models, watch.first_token)
            has_budget = claim.has_budget or bool(settings.limits.daily_tokens)
            guard = BudgetGuard(self._config, self._database, run, meter, has_budget)
            callbacks = [meter, guard, *watch.callbacks]
            if "messages" in recorder.modes:
                callbacks.append(ModelEventRelay())
            attempt = _Attempt(
                settings, checkpointer, checkpoints, hooks, recorder, meter, callbacks, exhausted
            )
            outcome = await attempt.run(abort)
            left = Departure(before.heads.root, claim.title, is_fork=bool(checkpoints.fork_from))
            spent = await meter.entries()
            while (ended := await self._finish(run, replace(outcome, usage=spent), left)) is None:
                outcome = await attempt.stopped(StopReason.ROLLBACK)
            watch.ended(ended, spent)
        # Only now, so that a client who sees a pause or `end` reads the final state.
        recorder.finish(ended)
        for name, data in lifecycle.closing_events(ended):
            log.append(name, data)

    async def _finish(self, run: Run, outcome: Outcome, left: Departure) -> Run | None:
        if outcome.state:
            outcome = replace(outcome, state=replace(outcome.state, left=left))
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


@dataclass
class _Attempt:
    """Streams a graph until it ends, fails or is stopped, and leaves its checkpoints in order."""

    settings: Settings
    checkpointer: Checkpointer
    checkpoints: RunCheckpoints
    hooks: AttemptHooks
    recorder: Recorder
    meter: Meter
    callbacks: list[BaseCallbackHandler]
    exhausted: RunError | None  # if the run is to be given up
    head: str | None = None  # the last checkpoint that the graph wrote

    async def run(self, abort: Abort) -> Outcome:
        try:
            reason = self.checkpoints.run.stop_reason or await self._stream_until(abort)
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
        await self.checkpoints.reopen_questions()
        await self.hooks.on_stop(self.checkpoints)
        state = await self._announce_state()
        if reason is StopReason.INTERRUPT:
            return Outcome(RunStatus.INTERRUPTED, reason, state=state)
        limit = self.settings.runs.timeout_seconds
        message = f"The run took longer than {limit:g} seconds (runs.timeout_seconds)."
        return Outcome(RunStatus.TIMEOUT, reason, wire.error("RunTimeout", message, "run_timeout"), state)

    async def _stream_until(self, abort: Abort) -> StopReason | None:
        """Streams the graph to its end, or returns why it was stopped before."""
        run, limits = self.checkpoints.run, self.settings.runs
        if self.exhausted:
            await self.hooks.on_stop(self.checkpoints)
            raise self.exhausted
        if (start := await self.checkpoints.begin()) is None:
            return None
        write_behind = self.checkpoints.request.durability != "sync"
        async with self.checkpointer.lease(run.thread_id, write_behind=write_behind) as checkpointer:
            config = self.checkpoints.config(checkpointer, start.fork_from)
            if start.subgraphs_from:
                config["configurable"]["checkpoint_map"] = {"": start.fork_from, **start.subgraphs_from}
            streaming = asyncio.create_task(self._stream(start.graph_input, config))
            either: list[asyncio.Future[Any]] = [streaming, abort]
            await asyncio.wait(either, timeout=limits.timeout_seconds, return_when="FIRST_COMPLETED")
            if streaming.done():
                if streaming.cancelled():
                    raise RunError("A node of the graph raised CancelledError.", "graph_error")
                streaming.result()
                self.head = checkpointer.last_root_id
                return None
            await self._cancel(streaming)
            return abort.result() if abort.done() else StopReason.TIMEOUT

    async def _cancel(self, streaming: asyncio.Task[None]) -> None:
        """Cancels the graph and waits. A slow tool gets its time, but a model call is cancelled again.

        On Python 3.11, the `wait_for` in a model's client swallows a cancellation that arrives with a chunk.
        """
        streaming.cancel()
        stopped = asyncio.gather(streaming, return_exceptions=True)
        while not (await asyncio.wait([stopped], timeout=RECANCEL_SECONDS))[0]:
            for caller in [*self.meter.callers.values()]:
                caller.cancel()

    async def _stream(self, graph_input: Any, config: RunnableConfig) -> None:
        request, recorder = self.checkpoints.request, self.recorder
        async with self.checkpoints.graph("threads.create_run") as graph:
            recorder.output_channels = graph.output_channels
            config["configurable"] |= self.hooks.configurable
            config["configurable"] |= {RUN_KEY: self.checkpoints.run, METER_KEY: self.meter}
            if not request.config.recursion_limit and (own := (graph.config or {}).get("recursion_limit")):
                config["recursion_limit"] = min(own, config["recursion_limit"])
            stream = (
                partial(graph.astream_events, version="v2") if recorder.wants_events else graph.astream
            )(
                graph_input,
                {**config, "callbacks": self.callbacks},
                context=fitted_context(graph.context_schema, config, self.checkpoints.context),
                stream_mode=cast(Any, recorder.modes),
                subgraphs=recorder.wants_subgraphs,
                interrupt_before=request.interrupt_before,
                interrupt_after=request.interrupt_after,
                durability=request.durability,
            )
            try:
                async with aclosing(cast(AsyncGenerator[Any], stream)):
                    await recorder.record_all(stream)
            except ParentCommand as raised:
                recorder.hand_to_parent(raised.args[0])

    async def _completed(self) -> Outcome:
        values = self.recorder.values
        if self.recorder.paused or values is None or self.checkpoints.request.command or not self.head:
            state = StateSummary.of(await self.checkpoints.snapshot(), at_breakpoint=True)
        else:
            state = StateSummary(transcript.messages_in(values), self.head, transcript.title_in(values))
        return Outcome(RunStatus.SUCCESS, state=state)

    async def _roll_back(self) -> Outcome:
        try:
            await self.checkpoints.roll_back()
            state = await self._announce_state(at_breakpoint=None)
        except OutageError:
            raise
        except Exception as cause:
            logger.exception("Run %s could not be rolled back.", self.checkpoints.run.run_id)
            message = f"The run was cancelled, but the thread could not be restored: {cause}"
            return Outcome(
                RunStatus.ERROR, StopReason.ROLLBACK, wire.error("RollbackFailed", message, "storage_failed")
            )
        return Outcome(RunStatus.ERROR, StopReason.ROLLBACK, ROLLED_BACK, state)

    async def _failed(self, error: Exception) -> Outcome:
        run, expected = self.checkpoints.run, isinstance(error, SikaError)
        logger.warning("Run %s failed: %s", run.run_id, error, exc_info=None if expected else error)
        state = None
        try:
            await self.checkpoints.reopen_questions()
            snapshot = await self.checkpoints.readable_snapshot(error)
            if await self.hooks.on_failure(self.checkpoints, snapshot):
                snapshot = await self.checkpoints.snapshot()
            state = StateSummary.of(snapshot)
        except Exception:
            logger.exception("The state of thread %s could not be read.", run.thread_id)
        return Outcome(RunStatus.ERROR, error=wire.failure(error), state=state)

    async def _announce_state(self, at_breakpoint: bool | None = False) -> StateSummary:
        snapshot = await self.checkpoints.snapshot()
        self.recorder.record((), "values", snapshot.values)
        return StateSummary.of(snapshot, at_breakpoint=at_breakpoint)
