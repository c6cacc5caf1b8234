"""One attempt at a run: streaming the graph, and leaving the checkpoints in order however that ends."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.constants import END, START
from langgraph.types import StateSnapshot

from sika.config.settings import Settings
from sika.errors import SikaError
from sika.runtime import transcript, wire
from sika.runtime.bridge import RunLog
from sika.runtime.graphs import Graph, GraphRegistry, thread_config
from sika.runtime.lifecycle import ROLLED_BACK, Outcome, StateSummary
from sika.runtime.recorder import Recorder
from sika.runtime.request import RunRequest
from sika.storage.checkpoints import Checkpointer, RestorePoint
from sika.storage.records import Run, RunStatus, StopReason, User

logger = logging.getLogger(__name__)

Abort = asyncio.Future[StopReason]


class AttemptsExhaustedError(SikaError):
    def __init__(self, attempts: int) -> None:
        super().__init__(f"The server stopped during each of this run's {attempts} attempts. Send it again.")


class Attempt:
    def __init__(
        self,
        run: Run,
        user: User,
        log: RunLog,
        graphs: GraphRegistry,
        checkpointer: Checkpointer,
        settings: Settings,
    ) -> None:
        self._run = run
        self._user = user
        self._graphs = graphs
        self._checkpointer = checkpointer
        self._settings = settings
        self._request = RunRequest.of(run)
        self._recorder = Recorder(log, self._request)
        self._start = RestorePoint.unpack(run.restore_point or b"")

    async def play(self, abort: Abort) -> Outcome:
        try:
            reason = self._run.stop_reason or await self._stream_until(abort)
            return await (self._completed() if reason is None else self.stopped(reason))
        except Exception as error:
            return await self._failed(error)

    async def stopped(self, reason: StopReason) -> Outcome:
        if reason is StopReason.ROLLBACK:
            return await self._roll_back()
        if not reason.by_user and reason is not StopReason.TIMEOUT:
            return Outcome(RunStatus.PENDING, reason)
        state = StateSummary.of(await self._keep_what_was_seen())
        if reason is StopReason.INTERRUPT:
            return Outcome(RunStatus.INTERRUPTED, reason, state=state)
        limit = self._settings.runs.timeout_seconds
        error = wire.error(
            "RunTimeout", f"The run took longer than {limit:g} seconds (runs.timeout_seconds)."
        )
        return Outcome(RunStatus.TIMEOUT, reason, error, state)

    @property
    def _graph(self) -> Graph:
        return self._graphs[self._run.graph_id].graph()

    def _config(self, checkpointer: Checkpointer | None = None, at: str | None = None) -> RunnableConfig:
        config = self._request.graph_config(
            self._run, self._user, checkpointer or self._checkpointer, self._settings
        )
        if at:
            config["configurable"]["checkpoint_id"] = at
        return config

    async def _stream_until(self, abort: Abort) -> StopReason | None:
        if self._run.attempt > self._settings.runs.max_attempts:
            raise AttemptsExhaustedError(self._run.attempt - 1)
        with self._checkpointer.lease() as checkpointer:
            streaming = asyncio.create_task(self._stream(checkpointer))
            either: list[asyncio.Future[Any]] = [streaming, abort]
            await asyncio.wait(
                either, timeout=self._settings.runs.timeout_seconds, return_when="FIRST_COMPLETED"
            )
            if streaming.done():
                if streaming.cancelled():
                    raise SikaError("A node of the graph raised CancelledError.")
                streaming.result()
                return None
            streaming.cancel()
            # The thread stays held until a tool that is slow to stop has stopped.
            await asyncio.gather(streaming, return_exceptions=True)
            return abort.result() if abort.done() else StopReason.TIMEOUT

    async def _stream(self, checkpointer: Checkpointer) -> None:
        request = self._request
        graph_input, fork_from = await self._starting_point(checkpointer)
        stream = self._graph.astream(
            graph_input,
            self._config(checkpointer, fork_from),
            context=request.graph_context(self._run, self._settings),
            stream_mode=cast(Any, self._recorder.modes),
            subgraphs=request.stream_subgraphs,
            interrupt_before=request.interrupt_before,
            interrupt_after=request.interrupt_after,
            durability=request.durability,
        )
        async with aclosing(cast(AsyncGenerator[Any], stream)):
            async for item in stream:
                self._recorder.record(*(item if request.stream_subgraphs else ((), *item)))

    async def _starting_point(self, checkpointer: Checkpointer) -> tuple[Any, str | None]:
        """The graph's input, and the checkpoint to fork from."""
        request, thread_id = self._request, self._run.thread_id
        if self._run.attempt > 1:
            if await self._has_checkpointed():
                return None, None
            heads = await checkpointer.heads(thread_id)
            if heads.root == self._start.heads.root and heads.newest != self._start.heads.newest:
                return None, request.checkpoint_id  # It got further inside a subgraph.
            # Undo a half-stored command, which would otherwise apply twice.
            await checkpointer.restore(thread_id, self._start)
        if request.input is not None:
            await self._commit_finished_work(checkpointer)
        return request.graph_input(), request.checkpoint_id

    async def _commit_finished_work(self, checkpointer: Checkpointer) -> None:
        """New input would discard the finished tasks of a step that was cut short, so commit them."""
        if self._start.pending_writes and not self._request.checkpoint_id:
            # Not under this run's id, or LangGraph would take the input for a retry and drop it.
            config = thread_config(self._run.thread_id, checkpointer)
            await self._graph.aupdate_state(config, None, as_node=END)

    async def _has_checkpointed(self) -> bool:
        head = await self._checkpointer.aget_tuple(self._config())
        return head is not None and head.metadata.get("run_id") == self._run.run_id

    async def _keep_what_was_seen(self) -> StateSnapshot:
        """Put the run's input, and any answer that had begun to stream, into the state."""
        graph, config, request = self._graph, self._config(), self._request
        if request.input is not None and not await self._has_checkpointed():
            await self._commit_finished_work(self._checkpointer)
            await graph.aupdate_state(self._config(at=request.checkpoint_id), request.input, as_node=START)
        snapshot = await graph.aget_state(config)
        if snapshot.next == (START,):
            await graph.aupdate_state(config, request.input, as_node=START)
        elif transcript.messages_in(snapshot.values):
            for node, answer in self._recorder.unfinished_answers(snapshot.values):
                await graph.aupdate_state(config, {"messages": [answer]}, as_node=node)
        snapshot = await graph.aget_state(config)
        self._recorder.record((), "values", snapshot.values)
        return snapshot

    async def _completed(self) -> Outcome:
        if self._recorder.paused or self._recorder.values is None:
            state = StateSummary.of(await self._graph.aget_state(self._config()), at_breakpoint=True)
        else:
            heads = await self._checkpointer.heads(self._run.thread_id)
            state = StateSummary(transcript.messages_in(self._recorder.values), heads.root)
        return Outcome(RunStatus.SUCCESS, state=state)

    async def _roll_back(self) -> Outcome:
        try:
            await self._checkpointer.restore(self._run.thread_id, self._start)
            snapshot = await self._graph.aget_state(self._config())
        except Exception as cause:
            logger.exception("Run %s could not be rolled back.", self._run.run_id)
            message = f"The run was cancelled, but the thread could not be restored: {cause}"
            return Outcome(RunStatus.ERROR, StopReason.ROLLBACK, wire.error("RollbackFailed", message))
        self._recorder.record((), "values", snapshot.values)
        state = StateSummary.of(snapshot, at_breakpoint=None)
        return Outcome(RunStatus.ERROR, StopReason.ROLLBACK, ROLLED_BACK, state)

    async def _failed(self, error: Exception) -> Outcome:
        expected = isinstance(error, SikaError)
        logger.warning("Run %s failed: %s", self._run.run_id, error, exc_info=None if expected else error)
        state = None
        try:
            if isinstance(error, AttemptsExhaustedError):
                await self._keep_what_was_seen()
            state = StateSummary.of(await self._graph.aget_state(self._config()))
        except Exception:
            logger.exception("The state of thread %s could not be read.", self._run.thread_id)
        return Outcome(RunStatus.ERROR, error=wire.error(type(error).__name__, str(error)), state=state)
