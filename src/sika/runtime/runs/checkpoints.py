"""One run's view of its thread's checkpoints: where to begin, and how to leave them if it is cut short."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.types import ERROR
from langgraph.constants import END, START
from langgraph.types import StateSnapshot

from sika.config.settings import Settings
from sika.errors import ConflictError
from sika.runtime.graphs import CHECKPOINTER_KEY, Access, Graph, GraphRegistry
from sika.runtime.runs.lifecycle import Claim
from sika.runtime.runs.request import Breakpoints, RunRequest, config_of, context_of
from sika.runtime.threads import transcript
from sika.storage.checkpoints import Checkpointer, RestorePoint
from sika.storage.records import STEP_UPDATE_KEY, Json

UnfinishedAnswers = Callable[[Any, str], list[tuple[str, AIMessage]]]


@dataclass(frozen=True)
class Beginning:
    graph_input: Any
    fork_from: str | None = None


class RunState:
    def __init__(
        self,
        claim: Claim,
        start: RestorePoint,
        request: RunRequest,
        graphs: GraphRegistry,
        checkpointer: Checkpointer,
        settings: Settings,
    ) -> None:
        self._run = claim.run
        self._base = graphs.config_for(claim.user, claim.run.thread_id, checkpointer.fence)
        self._request = request
        self._graphs = graphs
        self._checkpointer = checkpointer
        self._settings = settings
        self._start = start
        self._step_update: Json = {}
        # Some clients name the newest checkpoint with every message, which is no fork.
        self._fork_from = None if request.checkpoint_id == self._start.heads.root else request.checkpoint_id

    def config(self, checkpointer: Checkpointer | None = None, at: str | None = None) -> RunnableConfig:
        config = config_of(self._request, self._run, self._base, self._settings)
        if checkpointer:
            config["configurable"][CHECKPOINTER_KEY] = checkpointer
            if self._graphs.is_built_in(self._run.graph_id):
                config["configurable"][STEP_UPDATE_KEY] = self._step_update
        if at:
            config["configurable"]["checkpoint_id"] = at
        return config

    @property
    def context(self) -> Json:
        return context_of(self._request, self._run, self._settings)

    def graph(self, access: Access) -> AbstractAsyncContextManager[Graph]:
        return self._graphs.open(self._run.graph_id, access, self.config(), self.context)

    async def snapshot(self, at: str | None = None) -> StateSnapshot:
        async with self.graph("threads.read") as graph:
            return await graph.aget_state(self.config(at=at))

    async def made_readable(self, failure: Exception) -> StateSnapshot:
        """LangGraph stores a value before a reducer or a schema sees it. One that they refuse fails the run,
        and would fail every later read and run too."""
        thread_id, config = self._run.thread_id, self.config()
        async with self.graph("threads.read") as graph:
            with suppress(type(failure)):
                return await graph.aget_state(config)
            failed = await self._checkpointer.as_it_is(thread_id, "")
            await self._checkpointer.restore(thread_id, replace(failed, pending_writes=[]))
            with suppress(type(failure)):
                return await graph.aget_state(config)
            await self.roll_back()
            return await graph.aget_state(config)

    async def begin(self) -> Beginning | None:
        """None if an earlier attempt got as far as the run was meant to go."""
        if self._run.attempt > 1:
            if await self._has_checkpointed():
                return None if await self._is_at_breakpoint() else Beginning(None)
            heads = await self._checkpointer.heads(self._run.thread_id)
            if heads.root == self._start.heads.root and heads.newest != self._start.heads.newest:
                return Beginning(None, self._fork_from)  # It got further inside a subgraph.
            # Undo a half-stored command, which would otherwise apply twice.
            await self.roll_back()
        if self._fork_from is None:
            if self._request.input is not None and self._start.pending_writes:
                source, interrupts = self._graphs[self._run.graph_id], (await self.snapshot()).interrupts
                if answer := source.as_resume(self._input(), interrupts):
                    return Beginning(answer)
                await self._close_step()
            elif self._request.command:
                await self._prepare_for_command()
        return Beginning(self._request.graph_input(), self._fork_from)

    async def roll_back(self) -> None:
        await self._checkpointer.restore(self._run.thread_id, self._start)

    async def reopen_questions(self) -> None:
        """A step that was cut short asks its question again, and must not keep this run's answer to it."""
        if self._start.pending_writes:
            await self._checkpointer.forget_answers(self._run.thread_id, self._start)

    async def keep_what_was_seen(self, unfinished_answers: UnfinishedAnswers) -> None:
        """Put the run's input, and any answer that had begun to stream, into the built-in agent's state."""
        if not self._graphs.is_built_in(self._run.graph_id):
            return
        config, graph_input = self.config(), self._input()
        if graph_input is not None and not await self._has_checkpointed():
            if self._start.pending_writes and self._fork_from is None:
                await self._close_step()
            await self._update(self.config(at=self._fork_from), graph_input, START)
        snapshot = await self.snapshot()
        if snapshot.next == (START,):
            await self._update(config, graph_input, START)
        elif transcript.messages_in(snapshot.values):
            unsaved, answers = self._unsaved(snapshot), unfinished_answers(snapshot.values, "stopped")
            for node, answer in answers:
                await self._update(config, unsaved | {"messages": [*self._replaced(snapshot), answer]}, node)
            if unsaved and not answers:
                await self._update(config, unsaved, START)

    async def keep_failed_step(self, snapshot: StateSnapshot, unfinished_answers: UnfinishedAnswers) -> bool:
        """Store what the built-in agent had streamed and prepared when it failed. Returns whether it did.

        It is stored as input is, so that the failed step is still the next one, and can be tried again.
        """
        error = next((task.error for task in snapshot.tasks if task.error), None)
        if not (error and self._graphs.is_built_in(self._run.graph_id)):
            return False
        update = self._unsaved(snapshot)
        if answers := [answer for _, answer in unfinished_answers(snapshot.values, "error")]:
            update["messages"] = [*self._replaced(snapshot), *answers]
        if not update:
            return False
        await self._update(self.config(), update, START)
        # Clients read a thread's failure off the task that is next.
        moved = await self.snapshot()
        for task in moved.tasks:
            await self._checkpointer.aput_writes(moved.config, [(ERROR, error)], task.id)
        return True

    def _unsaved(self, snapshot: StateSnapshot) -> Json:
        """What the step that was cut short had asked to have stored all the same."""
        fields = self._step_update.items()
        return {
            key: value for key, value in fields if key != "messages" and snapshot.values.get(key) != value
        }

    def _replaced(self, snapshot: StateSnapshot) -> list[Any]:
        """The removals of the messages that the answer of that step was to replace."""
        stored = {message.id for message in transcript.messages_in(snapshot.values)}
        return [removal for removal in self._step_update.get("messages", ()) if removal.id in stored]

    def _input(self) -> Any:
        """An answer to a question may be stored by a task, in a step that then gets no checkpoint."""
        may_answer = self._start.pending_writes and self._graphs.is_built_in(self._run.graph_id)
        return (
            transcript.with_ids(self._request.input, self._run.run_id) if may_answer else self._request.input
        )

    async def _update(self, config: RunnableConfig, values: Any, as_node: str) -> None:
        async with self.graph("threads.update") as graph:
            await graph.aupdate_state(config, values, as_node=as_node)

    async def _prepare_for_command(self) -> None:
        command, snapshot = self._request.command, await self.snapshot()
        assert command
        if command.resume is not None:
            if not snapshot.next:
                raise ConflictError(
                    "command.resume: by the run's turn, the thread was not waiting for an answer."
                )
        elif not snapshot.next or command.targets == [END]:
            # LangGraph stores a command on the newest checkpoint, which would change a finished turn. And
            # `goto` only adds tasks, so ending a paused step takes this too.
            await self._close_step()

    async def _close_step(self) -> None:
        """Commit the tasks that finished and drop the others. New input alone would drop them all."""
        # Not under this run's id, or LangGraph would take the input for a retry and ignore it.
        await self._update(self._base, None, END)

    async def _has_checkpointed(self) -> bool:
        head = await self._checkpointer.aget_tuple(self.config())
        return head is not None and head.metadata.get("run_id") == self._run.run_id

    async def _is_at_breakpoint(self) -> bool:
        """To LangGraph, going on from a checkpoint means going past its breakpoint."""
        async with self.graph("threads.read") as graph:
            before = self._request.interrupt_before or list(graph.interrupt_before_nodes)
            after = self._request.interrupt_after or list(graph.interrupt_after_nodes)
        if not (before or after):
            return False
        snapshot = await self.snapshot()
        parent = snapshot.parent_config
        just_ran = (await self.snapshot(at=parent["configurable"]["checkpoint_id"])).next if parent else ()
        return _names_any(before, snapshot.next) or _names_any(after, just_ran)


def _names_any(breakpoints: Breakpoints, nodes: tuple[str, ...]) -> bool:
    return any(
        node != START and ("*" in (breakpoints or ()) or node in (breakpoints or ())) for node in nodes
    )
