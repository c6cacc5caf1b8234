"""Keeps what the user saw of a step that was stopped or that failed. LangGraph stores only whole steps."""

from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, RemoveMessage
from langgraph.constants import START
from langgraph.types import StateSnapshot

from sika.agent.context import STEP_UPDATE_KEY
from sika.agent.messages import with_ids
from sika.agent.stopped_calls import close_started_calls
from sika.compat.langgraph import INPUT
from sika.models.surrogates import repair_surrogates
from sika.models.tokens import reasoning_of
from sika.runtime.graphs import AttemptHooks
from sika.runtime.runs.checkpoints import RunCheckpoints
from sika.runtime.threads.transcript import messages_in
from sika.storage.database import Database
from sika.storage.records import Json


class PartialSteps(AttemptHooks):
    stream_modes = ("messages",)

    def __init__(self, database: Database | None) -> None:
        self._database = database
        self._step_update: Json = {}
        # For each message that has streamed but is not yet in the state: its node and its chunks.
        self._streaming: dict[str | None, tuple[str, list[AIMessageChunk]]] = {}
        super().__init__({STEP_UPDATE_KEY: self._step_update})

    def on_event(self, mode: str, data: Any) -> None:
        if mode == "messages":
            chunk, metadata = data
            if isinstance(chunk, AIMessageChunk):
                self._streaming.setdefault(chunk.id, (metadata["langgraph_node"], []))[1].append(chunk)
            elif isinstance(chunk, RemoveMessage):
                self._streaming.pop(chunk.id, None)
        elif mode == "values":
            self._streaming.clear()

    async def on_stop(self, checkpoints: RunCheckpoints) -> None:
        """Puts the run's input, any answer that had begun to stream, and its started calls into the state."""
        graph_input = with_ids(checkpoints.request.input, checkpoints.run.run_id)
        if graph_input is not None and not await checkpoints.has_checkpointed():
            if checkpoints.found_open_step and checkpoints.fork_from is None:
                await checkpoints.close_step()
            # As a run would store it, which gives it a checkpoint that a later run can fork from.
            await checkpoints.update(graph_input, INPUT, at=checkpoints.fork_from)
        snapshot = await checkpoints.snapshot()
        if START in snapshot.next:
            await checkpoints.update(graph_input, START)
        elif messages_in(snapshot.values):
            unsaved, answers = self._unsaved(snapshot), self._answers(snapshot, "stopped")
            for node, answer in answers:
                await checkpoints.update(unsaved | {"messages": [*self._removals(snapshot), answer]}, node)
            if unsaved and not answers:
                await checkpoints.update(unsaved, START)
            await self._close_started_calls(checkpoints)

    async def on_failure(self, checkpoints: RunCheckpoints, snapshot: StateSnapshot) -> bool:
        """Stores what was streamed and prepared, as input, so that the failed step can be tried again."""
        error = next((task.error for task in snapshot.tasks if task.error), None)
        update = self._unsaved(snapshot)
        if answers := [answer for _, answer in self._answers(snapshot, "error")]:
            update["messages"] = [*self._removals(snapshot), *answers]
        if not (error and update):
            return await self._close_started_calls(checkpoints)
        await checkpoints.update(update, START)
        await checkpoints.mark_next_tasks_failed(error)
        return True

    async def _close_started_calls(self, checkpoints: RunCheckpoints) -> bool:
        return self._database is not None and await close_started_calls(checkpoints, self._database)

    def _answers(self, snapshot: StateSnapshot, finish_reason: str) -> list[tuple[str, AIMessage]]:
        """The replies that a client may have seen and that the state lacks, each with its node."""
        stored, answers = {message.id for message in messages_in(snapshot.values)}, []
        for message_id, (node, chunks) in self._streaming.items():
            text, reasoning = "".join(chunk.text for chunk in chunks), "".join(map(reasoning_of, chunks))
            if (text or reasoning) and message_id not in stored:
                answer = AIMessage(
                    repair_surrogates(text),
                    id=message_id,
                    additional_kwargs={"reasoning_content": repair_surrogates(reasoning)}
                    if reasoning
                    else {},
                    response_metadata={"finish_reason": finish_reason},
                )
                answers.append((node, answer))
        return answers

    def _unsaved(self, snapshot: StateSnapshot) -> Json:
        """The fields that the step had asked to have stored all the same."""
        fields = self._step_update.items()
        return {
            key: value for key, value in fields if key != "messages" and snapshot.values.get(key) != value
        }

    def _removals(self, snapshot: StateSnapshot) -> list[Any]:
        """The removals of the messages that the step's answer was to replace."""
        stored = {message.id for message in messages_in(snapshot.values)}
        return [removal for removal in self._step_update.get("messages", ()) if removal.id in stored]
