"""Writes a graph's stream into its run's log, in the stream modes of the API."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import Any, get_args

from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, Interrupt
from langgraph.types import StreamMode as LibraryMode

from sika.runtime import wire
from sika.runtime.graphs import AttemptHooks
from sika.runtime.runs.request import RunRequest
from sika.runtime.streaming.events import MessageEncoder, Namespace
from sika.runtime.streaming.log import RunLog
from sika.storage.records import Json, Run, RunStatus

# The mode of the small events that tell the thread-scoped protocol which checkpoint some values belong to.
STEP = "step"
# The library's name for each event and for its payload, and the API's.
TOOL_EVENTS = {
    ("tool-started", "input"): ("on_tool_start", "input"),
    ("tool-output-delta", "delta"): ("on_tool_event", "data"),
    ("tool-finished", "output"): ("on_tool_end", "output"),
    ("tool-error", "message"): ("on_tool_error", "error"),
}
_GATHER_SECONDS = 0.01
_LIBRARY_MODES = set(get_args(LibraryMode))


def event_name(stream_mode: str) -> str:
    """The name of a stream mode's events. The API's `messages-tuple` is the library's `messages` mode."""
    return "messages" if stream_mode == "messages-tuple" else stream_mode


class Recorder:
    """Records one attempt's events, and remembers the last values and any pause, which end the run."""

    def __init__(
        self, log: RunLog, request: RunRequest, hooks: AttemptHooks, with_title: Callable[[Any], Any]
    ) -> None:
        self._hooks = hooks
        self._encoder = MessageEncoder(are_immutable=hooks.has_immutable_messages)
        self._with_title = with_title
        self._log = log
        self._request = request
        self._recorded = {event_name(mode) for mode in request.recorded_modes}
        self._tools = _ToolEvents()
        self._subgraphs = _SubgraphEvents() if "lifecycle" in self._recorded else None
        watched = {"values", "updates", *hooks.stream_modes}
        if self._subgraphs:
            watched.add("tasks")
        if request.thread_scoped:
            watched.add("checkpoints")
        self.modes = list((self._recorded & _LIBRARY_MODES) | watched)
        self.wants_events = "events" in self._recorded
        self.wants_subgraphs = request.stream_subgraphs or self._subgraphs is not None
        self.output_channels: Any = None
        self.values: Any = None
        self.paused = False
        self._interrupts: list[Interrupt] = []
        self._held_values: dict[Namespace, Any] = {}

    async def record_all(self, stream: AsyncIterator[Any]) -> None:
        """Records a stream. It lets a flood of tokens gather, since each read wakes LangGraph's step."""
        next_pause = 0.0
        async for item in stream:
            if self._record_item(item) and self._log.is_flooded and time.monotonic() > next_pause:
                await asyncio.sleep(_GATHER_SECONDS)
                next_pause = time.monotonic() + _GATHER_SECONDS / 10

    def _record_item(self, item: Any) -> bool:
        """Records an item of `astream` or `astream_events`. Returns whether a token went into the log."""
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
        """Sends a command to a RemoteGraph, which passes it on to the graph that it is a node of."""
        self._log.append("command", replace(command, graph=Command.PARENT))

    def finish(self, run: Run) -> None:
        """Writes what was held back until the run's end was stored."""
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
        """Writes each checkpoint before its values, for the thread-scoped protocol. LangGraph is later."""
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
            data = self._with_title(wire.as_output(data, self.output_channels))
        elif mode == "updates" and not namespace and self.output_channels:
            data = {node: self._as_output(update) for node, update in data.items()}
        elif mode == "tools":
            data = self._tools.translated(data)
        elif mode == "checkpoints":
            data = wire.checkpoint_event(data)
        elif mode == "debug" and data["type"] == "checkpoint":
            data = data | {"payload": wire.checkpoint_event(data["payload"])}
        data, messages = self._encoder.split(data) if mode == "values" else (data, ())
        self._log.append(mode, data, namespace, messages)

    def _as_output(self, update: Any) -> Any:
        """Cuts an update down to the output schema. A node that writes a field twice gives a list of them."""
        if isinstance(update, list) and isinstance(self.output_channels, list):
            return [*map(self._as_output, update)]
        shown = wire.as_output(update, self.output_channels)
        return None if isinstance(shown, dict) and not shown else shown

    def _watch(self, mode: str, data: Any) -> None:
        self._hooks.on_event(mode, data)
        if mode == "values":
            self.values = data
        elif mode == "updates" and INTERRUPT in data:
            self.paused = True
            self._interrupts += data[INTERRUPT]


class _ToolEvents:
    """Translates the library's `tools` events into the API's."""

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


class _SubgraphEvents:
    """Makes the `lifecycle` events. A subgraph starts with its first event, and ends with its task."""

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
        """Ends the subgraphs that the end of the run cut short."""
        while self._open:
            ending = {"event": "failed", "error": error} if error else {"event": "interrupted"}
            yield self._open.popitem()[1] | ending


def _ending(error: object, *, is_paused: bool) -> Json:
    if error and not isinstance(error, GraphBubbleUp):
        return {"event": "failed", "error": wire.error(type(error).__name__, str(error), "tool_error")}
    return {"event": "interrupted" if is_paused else "completed"}


def _tool_call_id(task_input: Any) -> str | None:
    """Finds the tool call in a task's input. A tool node is sent it in a list, or beside the state."""
    call = task_input[0] if isinstance(task_input, list) and len(task_input) == 1 else task_input
    call = call.get("tool_call", call) if isinstance(call, dict) else None
    return call.get("id") if isinstance(call, dict) and call.get("type") == "tool_call" else None
