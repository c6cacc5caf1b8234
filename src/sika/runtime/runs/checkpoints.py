"""One run's view of its thread's checkpoints: where to begin, and how to leave them if it is cut short."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.constants import END, START
from langgraph.types import StateSnapshot

from sika.compat.langgraph import CHECKPOINTER_KEY
from sika.config.settings import Settings
from sika.errors import ConflictError
from sika.runtime.graphs import Access, Graph, GraphRegistry
from sika.runtime.runs.lifecycle import Claim
from sika.runtime.runs.request import Breakpoints, RunRequest, config_of, context_of
from sika.storage.checkpoints import Checkpointer, RestorePoint


@dataclass(frozen=True)
class Start:
    """What an attempt calls its graph with."""

    graph_input: Any
    fork_from: str | None = None
    subgraphs_from: Mapping[str, str] | None = None  # the ids of checkpoints, by namespace


class RunCheckpoints:
    """Reads and repairs a thread's checkpoints for one attempt. `before` is how the run found them."""

    def __init__(
        self,
        claim: Claim,
        before: RestorePoint,
        graphs: GraphRegistry,
        checkpointer: Checkpointer,
        settings: Settings,
    ) -> None:
        self.run = claim.run
        self.request = RunRequest.of(claim.run)
        self.context = context_of(self.request, self.run, settings)
        # Whether the run found a step that was paused or cut short.
        self.found_open_step = bool(before.pending_writes)
        # Some clients name the newest checkpoint with every message, which is no fork.
        named = self.request.checkpoint_id
        self.fork_from = None if named in (before.heads.root, before.heads.newest) else named
        self._before = before
        self._base = graphs.config_for(claim.actor, claim.run.thread_id, checkpointer.fence)
        self._graphs = graphs
        self._checkpointer = checkpointer
        self._settings = settings

    def config(self, checkpointer: Checkpointer | None = None, at: str | None = None) -> RunnableConfig:
        config = config_of(self.request, self.run, self._base, self._settings)
        if checkpointer:
            config["configurable"][CHECKPOINTER_KEY] = checkpointer
        if at:
            config["configurable"]["checkpoint_id"] = at
        return config

    def graph(self, access: Access) -> AbstractAsyncContextManager[Graph]:
        return self._graphs.open(self.run.graph_id, access, self.config(), self.context)

    async def snapshot(self, at: str | None = None) -> StateSnapshot:
        async with self.graph("threads.read") as graph:
            return await graph.aget_state(self.config(at=at))

    async def update(self, values: Any, as_node: str, at: str | None = None) -> None:
        async with self.graph("threads.update") as graph:
            await graph.aupdate_state(self.config(at=at), values, as_node=as_node)

    async def begin(self) -> Start | None:
        """Prepares the thread for the attempt. None if an earlier one got as far as the run was to go."""
        if self.run.attempt > 1:
            if await self.has_checkpointed():
                return None if await self._is_at_breakpoint() else Start(None)
            heads = await self._checkpointer.heads(self.run.thread_id)
            if heads.root == self._before.heads.root and heads.newest != self._before.heads.newest:
                return Start(None, self.fork_from)  # It got further inside a subgraph.
            # Undo a half-stored command, which would otherwise apply twice.
            await self.roll_back()
        source = self._graphs[self.run.graph_id]
        if self.fork_from:
            if self.request.resumes:
                return await self._answer_again()
        elif self.request.input is not None and self.found_open_step:
            interrupts = (await self.snapshot()).interrupts
            may_answer = not (self.run.is_unattended or self.run.was_sent_before(i.id for i in interrupts))
            if may_answer and (answer := source.as_resume(self.run, self.request.input, interrupts)):
                return Start(answer)
            await self.close_step()
        elif self.request.command:
            await self._prepare_for_command()
        return Start(source.prepared_input(self.run, self.request.graph_input()), self.fork_from)

    async def roll_back(self) -> None:
        await self._checkpointer.restore(self.run.thread_id, self._before)

    async def reopen_questions(self) -> None:
        """Forgets this run's answers, since a step that was cut short asks its questions again."""
        if self.found_open_step:
            await self._checkpointer.forget_answers(self.run.thread_id, self._before)

    async def close_step(self) -> None:
        """Commits the tasks that finished and drops the others. New input alone would drop them all."""
        async with self.graph("threads.update") as graph:
            # Not under this run's id, or LangGraph would take the input for a retry and ignore it.
            await graph.aupdate_state(self._base, None, as_node=END)

    async def has_checkpointed(self) -> bool:
        head = await self._checkpointer.aget_tuple(self.config())
        return head is not None and head.metadata.get("run_id") == self.run.run_id

    async def finish_task(self, snapshot: StateSnapshot, task_id: str, update: Mapping[str, Any]) -> None:
        """Stores an update as a task's result, so that the task is not run again."""
        await self._checkpointer.aput_writes(snapshot.config, [*update.items()], task_id)

    async def mark_next_tasks_failed(self, error: object) -> None:
        """Stores an error on the tasks that are next, which is where clients read a thread's failure."""
        snapshot = await self.snapshot()
        for task in snapshot.tasks:
            await self._checkpointer.aput_writes(snapshot.config, [(ERROR, error)], task.id)

    async def readable_snapshot(self, failure: Exception) -> StateSnapshot:
        """Reads the state after a failure, and undoes as little as it takes for that to succeed.

        LangGraph stores a value before a reducer or a schema sees it. One that they refuse fails the run,
        and would fail every later read and run too.
        """
        thread_id, config = self.run.thread_id, self.config()
        async with self.graph("threads.read") as graph:
            with suppress(type(failure), SystemExit):
                return await graph.aget_state(config)
            failed = await self._checkpointer.current_point(thread_id, "")
            await self._checkpointer.restore(thread_id, replace(failed, pending_writes=[]))
            with suppress(type(failure), SystemExit):
                return await graph.aget_state(config)
            await self.roll_back()
            return await graph.aget_state(config)

    async def _answer_again(self) -> Start:
        """Prepares to resume at an earlier pause, where LangGraph would use the old answers again."""
        config, command = self.config(at=self.fork_from), self.request.graph_input()
        saved = await self._checkpointer.aget_tuple(config)
        writes = (saved and saved.pending_writes) or []
        finished = {task for task, channel, _ in writes if channel not in (INTERRUPT, RESUME, ERROR)}
        answered = {task for task, channel, _ in writes if channel == INTERRUPT and task in finished}
        for task, channel, answers in writes:
            if channel == RESUME and task in answered:
                await self._checkpointer.aput_writes(config, [(RESUME, answers[:-1])], task)
        # A subgraph has gone on too, and is sent back to its pause.
        pauses = {}
        for asker in (await self.snapshot(at=self.fork_from)).tasks:
            inside = {"thread_id": self.run.thread_id, "checkpoint_ns": f"{asker.name}:{asker.id}"}
            async for inner in self._checkpointer.alist({"configurable": inside}):
                if asker.id in answered and any(
                    write[1] == INTERRUPT for write in inner.pending_writes or ()
                ):
                    pauses[inside["checkpoint_ns"]] = inner.checkpoint["id"]
                    break
        if pauses and len(ids := self.request.answered_ids) == 1:
            command = replace(command, resume=command.resume[ids[0]])  # Its interrupts get new ids there.
        return Start(command, self.fork_from, pauses)

    async def _prepare_for_command(self) -> None:
        command, snapshot = self.request.command, await self.snapshot()
        assert command
        if command.resume is not None:
            if not snapshot.next:
                raise ConflictError(
                    "command.resume: by the run's turn, the thread was not waiting for an answer."
                )
        elif snapshot.created_at and (not snapshot.next or command.targets == [END]):
            # LangGraph stores a command on the newest checkpoint, which would change a finished turn. And
            # `goto` only adds tasks, so ending a paused step takes this too.
            await self.close_step()

    async def _is_at_breakpoint(self) -> bool:
        """Whether the thread stands at a breakpoint. LangGraph would go past it when it goes on."""
        async with self.graph("threads.read") as graph:
            before = self.request.interrupt_before or list(graph.interrupt_before_nodes)
            after = self.request.interrupt_after or list(graph.interrupt_after_nodes)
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
