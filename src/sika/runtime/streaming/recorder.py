"""The `tools` and `lifecycle` stream modes, made from what the library streams.

Writes a graph's stream into the run's log, and remembers what is needed to end the run.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any, get_args

from langchain_core.messages import AIMessage, AIMessageChunk, RemoveMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, Interrupt
from langgraph.types import StreamMode as LibraryMode

from sika.models.surrogates import mended
from sika.runtime import wire
from sika.runtime.runs.request import RunRequest
from sika.runtime.streaming.log import Namespace, RunLog
from sika.runtime.threads import transcript
from sika.storage.records import Json, Run, RunStatus

# The library's name for each event and for its payload, and the API's.
TOOL_EVENTS = {
    ("tool-started", "input"): ("on_tool_start", "input"),
    ("tool-output-delta", "delta"): ("on_tool_event", "data"),
    ("tool-finished", "output"): ("on_tool_end", "output"),
    ("tool-error", "message"): ("on_tool_error", "error"),
}


class ToolEvents:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def translated(self, data: Json) -> Json:
        call_id = data["tool_call_id"]
        name = self._names.setdefault(call_id, data.get("tool_name", ""))
        payload, (event, field) = next(
            (data.get(old[1]), new) for old, new in TOOL_EVENTS.items() if old[0] == data["event"]
        )
        if isinstance(payload, Command) and isinstance(payload.update, dict):
            results = payload.update.get("messages") or ()
            payload = next((m for m in results if getattr(m, "tool_call_id", None) == call_id), payload)
        return {"event": event, "toolCallId": call_id, "name": name, field: payload}


class SubgraphEvents:
    """A subgraph starts with its first event, and ends with the task that called it."""

    def __init__(self) -> None:
        self._calls: dict[str, str] = {}  # by task
        self._open: dict[Namespace, Json] = {}
        self._seen: set[Namespace] = set()

    def follow(self, namespace: Namespace, mode: str, data: Any) -> Iterator[Json]:
        if namespace and namespace not in self._seen:
            self._seen.add(namespace)
            call_id = self._calls.get(namespace[-1].partition(":")[2])
            self._open[namespace] = {"namespace": namespace, **({"tool_call_id": call_id} if call_id else {})}
            yield {"event": "started", **self._open[namespace]}
        if mode != "tasks":
            return
        if "input" in data:
            if call_id := _tool_call_id(data["input"]):
                self._calls[data["id"]] = call_id
            return
        own = (*namespace, f"{data['name']}:{data['id']}")
        for inner in [inner for inner in reversed(self._open) if inner[: len(own)] == own]:
            yield self._open.pop(inner) | _ending(data["error"], is_paused=bool(data["interrupts"]))

    def close(self, error: Json | None) -> Iterator[Json]:
        """Those that the end of the run cut short."""
        while self._open:
            ending = {"event": "failed", "error": error} if error else {"event": "interrupted"}
            yield self._open.popitem()[1] | ending


def _ending(error: object, *, is_paused: bool) -> Json:
    if error and not isinstance(error, GraphBubbleUp):
        return {"event": "failed", "error": wire.error(type(error).__name__, str(error), "tool_error")}
    return {"event": "interrupted" if is_paused else "completed"}


def _tool_call_id(task_input: Any) -> str | None:
    """A tool node is sent its one call in a list, or beside the state."""
    call = task_input[0] if isinstance(task_input, list) and len(task_input) == 1 else task_input
    call = call.get("tool_call", call) if isinstance(call, dict) else None
    return call.get("id") if isinstance(call, dict) and call.get("type") == "tool_call" else None


INTERRUPT = "__interrupt__"

# The mode of the small events that tell the thread-scoped protocol which checkpoint some values belong to.
STEP = "step"

_GATHER_SECONDS = 0.01
_LIBRARY_MODES = set(get_args(LibraryMode))


def event_name(stream_mode: str) -> str:
    """The API's `messages-tuple` mode is the library's `messages` mode, and its events go by that name."""
    return "messages" if stream_mode == "messages-tuple" else stream_mode


class Recorder:
    def __init__(self, log: RunLog, request: RunRequest, title: str | None, *, is_built_in: bool) -> None:
        self._title = title if is_built_in else None
        self._log = log
        self._request = request
        self._recorded = {event_name(mode) for mode in request.recorded_modes}
        self._tools = ToolEvents()
        self._subgraphs = SubgraphEvents() if "lifecycle" in self._recorded else None
        watched = {"values", "updates"}
        for mode, needed in (
            ("messages", is_built_in),
            ("tasks", self._subgraphs),
            ("checkpoints", request.thread_scoped),
        ):
            watched |= {mode} if needed else set()
        self.modes = list((self._recorded & _LIBRARY_MODES) | watched)
        self.wants_events = "events" in self._recorded
        self.wants_subgraphs = request.stream_subgraphs or self._subgraphs is not None
        self.output_channels: Any = None  # of a hosted graph
        self.values: Any = None
        self.paused = False
        self._interrupts: list[Interrupt] = []
        self._held_values: dict[Namespace, Any] = {}
        # For each message that has streamed but is not yet in the state: its node and its chunks.
        self._unfinished: dict[str | None, tuple[str, list[AIMessageChunk]]] = {}

    async def take_all(self, stream: AsyncIterator[Any]) -> None:
        """LangGraph wakes its whole step for a reader who waits. So a flood of tokens is left to gather."""
        next_pause = 0.0
        async for item in stream:
            if self._take(item) and self._log.is_flooded and time.monotonic() > next_pause:
                await asyncio.sleep(_GATHER_SECONDS)
                next_pause = time.monotonic() + _GATHER_SECONDS / 10

    def _take(self, item: Any) -> bool:
        """An item of `astream`, or of `astream_events`, which carries those of `astream` among its own.

        Returns whether it was a token that went into the log.
        """
        if self.wants_events:
            if item["parent_ids"] or item["event"] != "on_chain_stream":
                self._log.append("events", item)
                return False
            item = item["data"]["chunk"]
        namespace, (mode, data) = item[0] if self.wants_subgraphs else (), item[-2:]
        last_id = self._log.last_id
        self.record(namespace, mode, data)
        return bool(mode == "messages") and self._log.last_id != last_id

    def record(self, namespace: Namespace, mode: str, data: Any) -> None:
        if self._request.thread_scoped:
            self._mark_step(namespace, mode, data)
        for change in self._subgraphs.follow(namespace, mode, data) if self._subgraphs else ():
            self._announce(change)
        if not namespace:
            self._watch(mode, data)
            if mode in ("values", "updates") and isinstance(data, dict) and INTERRUPT in data:
                return  # A client may answer at once, so this waits until the pause is stored.
        elif not self._request.stream_subgraphs:
            return
        if mode == "values" and self._request.thread_scoped:
            self._held_values[namespace] = data
        else:
            self._write(namespace, mode, data)

    def hand_to_parent(self, command: Command[Any]) -> None:
        """For a RemoteGraph, which passes it on to the graph that it is a node of."""
        self._log.append("command", replace(command, graph=Command.PARENT))

    def finish(self, run: Run) -> None:
        for namespace in [*self._held_values]:
            self._release(namespace)
        for change in self._subgraphs.close(run.error) if self._subgraphs else ():
            self._announce(change)
        if self.paused and run.status is RunStatus.SUCCESS:
            pause = {INTERRUPT: self._interrupts}
            # Whatever the run's modes, since the thread-scoped protocol tells a pause from an end by it.
            self._log.append("updates", pause)
            if self._interrupts:
                self._write((), "values", self.values | pause if isinstance(self.values, dict) else pause)

    def _mark_step(self, namespace: Namespace, mode: str, data: Any) -> None:
        """The library tells of a checkpoint right after its values, and that protocol right before them."""
        if mode == "checkpoints":
            step = wire.step(data)
            if self._request.checkpoint_id:
                # @langchain/react takes a lower step for a replay, and would keep the old branch's messages.
                del step["step"]
            self._log.append(STEP, step, namespace)
        for held in [held for held in self._held_values if held[: len(namespace)] == namespace]:
            self._release(held)

    def _release(self, namespace: Namespace) -> None:
        self._write(namespace, "values", self._held_values.pop(namespace))

    def _announce(self, change: Json) -> None:
        self._log.append("lifecycle", change, change["namespace"])

    def _write(self, namespace: Namespace, mode: str, data: Any) -> None:
        if mode not in self._recorded:
            return
        if mode == "values" and not namespace:
            data = transcript.with_title(wire.as_output(data, self.output_channels), self._title)
        elif mode == "updates" and not namespace and self.output_channels:
            data = {node: self._let_out(update) for node, update in data.items()}
        elif mode == "tools":
            data = self._tools.translated(data)
        elif mode == "checkpoints":
            data = wire.checkpoint_event(data)
        elif mode == "debug" and data["type"] == "checkpoint":
            data = data | {"payload": wire.checkpoint_event(data["payload"])}
        self._log.append(mode, data, namespace)

    def _let_out(self, update: Any) -> Any:
        """A node that writes a field twice gives a list of updates."""
        if isinstance(update, list) and isinstance(self.output_channels, list):
            return [*map(self._let_out, update)]
        shown = wire.as_output(update, self.output_channels)
        return None if isinstance(shown, dict) and not shown else shown

    def unfinished_answers(self, values: Any, finish_reason: str) -> list[tuple[str, AIMessage]]:
        """The text that a client may have seen and that `values` lacks, each with the node that made it."""
        stored = {message.id for message in transcript.messages_in(values)}
        answers = []
        for message_id, (node, chunks) in self._unfinished.items():
            text = "".join(chunk.text for chunk in chunks)
            if text and message_id not in stored:
                reasoning = "".join(chunk.additional_kwargs.get("reasoning_content", "") for chunk in chunks)
                answer = AIMessage(
                    mended(text),
                    id=message_id,
                    additional_kwargs={"reasoning_content": mended(reasoning)} if reasoning else {},
                    response_metadata={"finish_reason": finish_reason},
                )
                answers.append((node, answer))
        return answers

    def _watch(self, mode: str, data: Any) -> None:
        if mode == "messages":
            chunk, metadata = data
            if isinstance(chunk, AIMessageChunk):
                self._unfinished.setdefault(chunk.id, (metadata["langgraph_node"], []))[1].append(chunk)
            elif isinstance(chunk, RemoveMessage):
                self._unfinished.pop(chunk.id, None)
        elif mode == "values":
            self.values = data
            self._unfinished.clear()
        elif mode == "updates" and INTERRUPT in data:
            self.paused = True
            self._interrupts += data[INTERRUPT]
