"""The thread-scoped protocol, as a view of the runs' logs."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langgraph.checkpoint.serde.types import INTERRUPT
from pydantic import BaseModel, Field, StringConstraints

from sika.config.settings import MAX_ATTEMPTS
from sika.runtime.runs.request import RunRequest
from sika.runtime.streaming.events import Event, Namespace
from sika.runtime.streaming.follower import RunFollower
from sika.runtime.streaming.log import id_before, position_of
from sika.runtime.streaming.recorder import STEP, TOOL_EVENTS
from sika.storage.records import Json, Run

_CHANNELS = r"^(values|updates|messages|tools|lifecycle|input|checkpoints|tasks|custom(:.+)?)$"
# One event of the log may become many, and each needs a number of its own.
_SEQS_PER_EVENT = 1000
_ENDINGS = {"success": "completed", "error": "failed", "timeout": "failed"}
_INTERRUPT_KEY = f'"{INTERRUPT}":'.encode()
_REMOVAL = b'"remove"'


@dataclass(frozen=True)
class ProtocolEvent:
    method: str
    namespace: Namespace
    data: Any
    node: str | None = None
    messages: Sequence[bytes] = ()  # for the hole in `data`


class Subscription(BaseModel):
    channels: list[Annotated[str, StringConstraints(pattern=_CHANNELS)]] = Field(min_length=1, max_length=100)
    namespaces: list[list[str]] | None = Field(default=None, max_length=1000)
    depth: int | None = Field(default=None, ge=0)
    since: int | None = Field(default=None, ge=0, lt=2**53)

    def matches(self, made: ProtocolEvent) -> bool:
        channel = made.method.partition(".")[0]
        named = f"custom:{made.data.get('name')}" if channel == "custom" else channel
        return (channel in self.channels or named in self.channels) and any(
            self._is_under(prefix, made) for prefix in self.namespaces or [[]]
        )

    def _is_under(self, prefix: list[str], made: ProtocolEvent) -> bool:
        below = len(made.namespace) - len(prefix)
        return 0 <= below <= (below if self.depth is None else self.depth) and all(
            wanted in (segment, segment.partition(":")[0])
            for wanted, segment in zip(prefix, made.namespace, strict=False)
        )


class Cursor:
    """How far a subscription has been served, so that another stream can go on with it."""

    def __init__(self, subscription: Subscription) -> None:
        self.subscription = subscription
        self.seq = subscription.since or 0
        self.position = None if subscription.since is None else position_of(self.seq)
        self.is_within_run = bool(self.seq)

    def place(self, latest: Run | None) -> int:
        """Gives the position of the first run that is still to be read.

        With no `since` that is the latest, or a client would take an earlier end for that of its own.
        """
        if self.position is None:
            self.position = latest.position if latest else 0
        return self.position

    def has_reached(self, run: Run) -> bool:
        return self.position is not None and self.position <= run.position


async def subscribe(
    runs: AsyncIterator[Run | None], follower: RunFollower, cursors: Collection[Cursor]
) -> AsyncIterator[list[Event]]:
    """Yields the events of one run after another that any cursor wants, each once, and moves the cursors.

    A cursor may be taken out of `cursors` meanwhile.
    """
    async for run in runs:
        if not run:
            continue
        numbering = _Numbering(run, {name for cursor in cursors for name in cursor.subscription.channels})
        async for batch in follower.all_events(run):
            reading = [cursor for cursor in cursors if cursor.has_reached(run)]
            yield [made for event in batch for made in numbering.envelopes(event, reading)]
            has_ended = batch[-1].mode == "end"
            for cursor in reading:
                cursor.seq = max(cursor.seq, numbering.seq)
                cursor.position, cursor.is_within_run = run.position + has_ended, not has_ended


class _Numbering:
    """Wraps one run's protocol events in envelopes, whose numbers are the same for every reader."""

    def __init__(self, run: Run, channels: Collection[str]) -> None:
        self._translator = _Translator(run, channels)
        self._start = self.seq = id_before(run, max(1, run.attempt))
        self._closing = id_before(run, MAX_ATTEMPTS + 1) - _SEQS_PER_EVENT

    def envelopes(self, event: Event, cursors: Collection[Cursor]) -> Iterator[Event]:
        if event.mode == "metadata":
            self._start = event.event_id - 1
        if event.event_id:
            self.seq = max(self.seq + 1, self._start + (event.event_id - self._start) * _SEQS_PER_EVENT) - 1
        elif event.mode != "gap":
            # It stands in for the run's lost end, so it must come after all that a reader may have had.
            self.seq = max(self.seq, self._closing)
        for made in self._translator.translate(event):
            self.seq += 1
            if any(self.seq > cursor.seq and cursor.subscription.matches(made) for cursor in cursors):
                params = {
                    "namespace": made.namespace,
                    "timestamp": time.time_ns() // 10**6,
                    "data": made.data,
                }
                envelope = {
                    "type": "event",
                    "event_id": str(self.seq),
                    "seq": self.seq,
                    "method": made.method,
                    "params": params | ({"node": made.node} if made.node else {}),
                }
                yield Event.of(made.method, envelope, self.seq, messages=made.messages)


class _Translator:
    """Turns one run's logged events into the protocol's."""

    def __init__(self, run: Run, channels: Collection[str]) -> None:
        self._run = run
        self._wants_messages = "messages" in channels
        self._plain = _PLAIN | {"custom": ("custom", lambda data: _custom(data, channels))}
        self._by_node: defaultdict[tuple[Namespace, str], _NodeMessages] = defaultdict(_NodeMessages)
        self._latest: dict[str, Event] = {}  # the root's, by mode
        # After a gap a message may lack its beginning, until the state and then the end of a step have come.
        self._values_awaited = 0
        self._paused: dict[str, Namespace] = {}  # where each interrupt was first seen
        self._asked: set[str] = set()
        self._is_paused = False
        self._error: str | None = None

    def translate(self, event: Event) -> Iterator[ProtocolEvent]:
        """Yields the protocol's events for one of the log's. Optional ones come last, to shift no number."""
        namespace = event.namespace
        match event.mode:
            case "metadata" | "gap":
                self._values_awaited = 2 if event.mode == "gap" else 0
                yield from self._begin()
            case "messages" if _REMOVAL in event.outline and event.data[0]["type"] == "remove":
                yield from self._withdraw(namespace, *event.data)
            case "messages" if self._wants_messages and not self._values_awaited:
                yield from self._message(namespace, *event.data)
            case "values":
                yield from self._state(event, namespace)
            case "updates":
                yield from self._updates(namespace, event.data or {})
            case "error":
                self._error = event.data["message"]
                yield from self._finish_messages((), self._error)
            case "end":
                yield from self._end(event.data["status"])
            case mode if mode in self._plain:
                method, convert = self._plain[mode]
                yield ProtocolEvent(method, namespace, convert(event.data))
        if not namespace:
            self._latest[event.mode] = event

    def _begin(self) -> Iterator[ProtocolEvent]:
        self._by_node.clear()
        yield ProtocolEvent("lifecycle", (), {"event": "running", "graph_name": self._run.graph_id})
        if answered := RunRequest.of(self._run).answered_ids:
            yield ProtocolEvent("input.answered", (), {"interrupt_ids": answered})

    def _end(self, status: str) -> Iterator[ProtocolEvent]:
        ending = "interrupted" if self._is_paused else _ENDINGS.get(status, "interrupted")
        failure = {"error": self._error} if self._error else {}
        yield ProtocolEvent("lifecycle", (), {"event": ending, "graph_name": self._run.graph_id, **failure})

    def _message(self, namespace: Namespace, message: Json, metadata: Json) -> Iterator[ProtocolEvent]:
        if (chunk := _as_chunk(message, metadata)) is not None:
            node = metadata.get("langgraph_node", "")
            for data in self._by_node[namespace, node].add(message["id"], chunk):
                yield ProtocolEvent("messages", namespace, data, node)

    def _withdraw(self, namespace: Namespace, message: Json, metadata: Json) -> Iterator[ProtocolEvent]:
        """Withdraws a message. @langchain/react drops one only once values have had it and then lack it."""
        match self._latest.get("values"), self._latest.get("messages"):
            case Event(data={"messages": [*stored]} as values), Event(data=[piece, _]) if (
                piece["id"] == message["id"]
            ):
                blank = {"type": "ai", "id": message["id"], "content": ""}
                yield ProtocolEvent("values", namespace, values | {"messages": [*stored, blank]})
                node = metadata.get("langgraph_node", "")
                for data in self._by_node[namespace, node].finish():
                    yield ProtocolEvent("messages", namespace, data, node)

    def _state(self, event: Event, namespace: Namespace) -> Iterator[ProtocolEvent]:
        encoded = event.outlined_data
        if _INTERRUPT_KEY in encoded and isinstance(data := event.data, dict) and INTERRUPT in data:
            interrupts = data.pop(INTERRUPT)
            if self._values_awaited:
                yield ProtocolEvent("values", namespace, data)
            yield from self._pause(namespace, interrupts)
        else:
            yield ProtocolEvent("values", namespace, orjson.Fragment(encoded), messages=event.messages)
        if not namespace:
            self._values_awaited = max(0, self._values_awaited - 1)
        yield from self._finish_messages(namespace)

    def _updates(self, namespace: Namespace, data: Json) -> Iterator[ProtocolEvent]:
        if INTERRUPT in data:
            yield from self._pause(namespace, data[INTERRUPT])
        else:
            for node, values in data.items():
                yield ProtocolEvent(
                    "updates", namespace, {"node": node, "values": {} if values is None else values}
                )

    def _finish_messages(self, under: Namespace, error: str | None = None) -> Iterator[ProtocolEvent]:
        for namespace, node in [key for key in self._by_node if key[0][: len(under)] == under]:
            for data in self._by_node.pop((namespace, node)).finish(error):
                yield ProtocolEvent("messages", namespace, data, node)

    def _pause(self, namespace: Namespace, interrupts: list[Json]) -> Iterator[ProtocolEvent]:
        """Announces interrupts. The root tells of a pause last, once it is stored and may be answered."""
        self._is_paused = self._is_paused or not namespace
        for found in interrupts:
            place = self._paused.setdefault(found["id"], namespace)
            if not namespace and found["id"] not in self._asked:
                self._asked.add(found["id"])
                question = {"interrupt_id": found["id"], "payload": found["value"], "value": found["value"]}
                yield ProtocolEvent("input.requested", place, question)


def _tool(data: Json) -> Json:
    (event, field), payload = next(
        (old, data.get(new[1])) for old, new in TOOL_EVENTS.items() if new[0] == data["event"]
    )
    return {"event": event, "tool_call_id": data["toolCallId"], "tool_name": data["name"], field: payload}


def _subgraph(data: Json) -> Json:
    made: Json = {"event": data["event"], "graph_name": data["namespace"][-1].partition(":")[0]}
    if call_id := data.get("tool_call_id"):
        made["cause"] = {"type": "toolCall", "tool_call_id": call_id}
    return made | ({"error": data["error"]["message"]} if "error" in data else {})


def _custom(data: Any, channels: Collection[str]) -> Json:
    """Puts what a node wrote under `payload`. A reader who asks for a dict by its `name` gets it as it is."""
    if not (isinstance(data, dict) and isinstance(name := data.get("name"), str)):
        return {"payload": data}
    is_as_written = f"custom:{name}" in channels or data.keys() == {"name", "payload"}
    return data if is_as_written else {"name": name, "payload": data}


_PLAIN: dict[str, tuple[str, Callable[[Any], Json]]] = {
    "tools": ("tools", _tool),
    "lifecycle": ("lifecycle", _subgraph),
    "tasks": ("tasks", dict),
    STEP: ("checkpoints", dict),
}


class _MessageBlocks:
    """Turns the chunks of one message into content blocks, from its start to its finish."""

    def __init__(self, message_id: str) -> None:
        self.message_id = message_id
        self._chunks: list[AIMessageChunk] = []
        self._indexes: dict[object, int] = {}
        self._calls: dict[object, tuple[Json, int]] = {}
        self._texts: dict[str, list[str]] = {}

    def start(self) -> Json:
        return {"event": "message-start", "role": "ai", "id": self.message_id}

    def add(self, chunk: AIMessageChunk) -> Iterator[Json]:
        self._chunks.append(chunk)
        for kind, text in (("reasoning", _reasoning(chunk)), ("text", str(chunk.text))):
            if text:
                self._texts.setdefault(kind, []).append(text)
                yield from self._delta(kind, {"type": kind, kind: ""}, {"type": f"{kind}-delta", kind: text})
        for call in chunk.tool_call_chunks:
            yield from self._add_call(call)

    def finish(self) -> Iterator[Json]:
        whole = add_ai_message_chunks(*self._chunks)
        blocks: dict[object, Json] = {
            kind: {"type": kind, kind: "".join(parts)} for kind, parts in self._texts.items()
        }
        blocks |= {call["id"]: {**call} for call in (*whole.tool_calls, *whole.invalid_tool_calls)}
        for key, index in self._indexes.items():
            if key in blocks:
                yield {"event": "content-block-finish", "index": index, "content": blocks[key]}
        yield {"event": "message-finish", **({"usage": whole.usage_metadata} if whole.usage_metadata else {})}

    def _add_call(self, piece: ToolCallChunk) -> Iterator[Json]:
        slot = piece["id"] if piece["index"] is None else piece["index"]
        if piece["id"] or slot not in self._calls:
            self._calls[slot] = (
                {"type": "tool_call_chunk", "id": piece["id"], "name": piece["name"], "args": ""},
                0,
            )
            yield from self._open(piece["id"], {**self._calls[slot][0]})
        call, sent = self._calls[slot]
        call["args"] += piece["args"] or ""
        # Each delta repeats the arguments so far, so they are sent ever more rarely as they grow.
        if len(call["args"]) > sent * 1.25:
            self._calls[slot] = call, len(call["args"])
            yield from self._delta(call["id"], call, {"type": "block-delta", "fields": {**call}})

    def _open(self, key: object, content: Json) -> Iterator[Json]:
        if key not in self._indexes:
            self._indexes[key] = len(self._indexes)
            yield {"event": "content-block-start", "index": self._indexes[key], "content": content}

    def _delta(self, key: object, opening: Json, delta: Json) -> Iterator[Json]:
        yield from self._open(key, opening)
        yield {"event": "content-block-delta", "index": self._indexes[key], "delta": delta}


class _NodeMessages:
    """Sends a node's messages one at a time, which is how clients follow them.

    They keep what was streamed over what is stored. So a second message waits for its turn, and if it ends
    first it comes with the values.
    """

    def __init__(self) -> None:
        self._current: _MessageBlocks | None = None
        self._waiting: dict[str, list[AIMessageChunk]] = {}

    def add(self, message_id: str, chunk: AIMessageChunk) -> Iterator[Json]:
        is_last = chunk.chunk_position == "last"
        if self._current is None:
            self._current = _MessageBlocks(message_id)
            yield self._current.start()
            if earlier := self._waiting.pop(message_id, None):
                chunk = add_ai_message_chunks(*earlier, chunk)
        if self._current.message_id == message_id:
            yield from self._current.add(chunk)
            yield from self.finish() if is_last else ()
        elif is_last:
            self._waiting.pop(message_id, None)
        else:
            self._waiting.setdefault(message_id, []).append(chunk)

    def finish(self, error: str | None = None) -> Iterator[Json]:
        current, self._current = self._current, None
        if current:
            yield from current.finish() if error is None else [{"event": "error", "message": error}]


def _as_chunk(message: Json, metadata: Json) -> AIMessageChunk | None:
    """Reads a model's message as a chunk. A whole reply is its own last one. What no model made is None."""
    if message["type"] == "ai" and metadata.get("ls_integration") == "langchain_chat_model":
        message = message | {"type": "AIMessageChunk", "chunk_position": "last"}
    return AIMessageChunk(**message) if message["type"] == "AIMessageChunk" else None


def _reasoning(chunk: AIMessage) -> str:
    return chunk.additional_kwargs.get("reasoning_content") or "".join(
        block.get("reasoning", "") for block in chunk.content_blocks if block["type"] == "reasoning"
    )
