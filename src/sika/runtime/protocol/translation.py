"""Turns one run's events into the protocol's. The same events give the same ids, whoever reads them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from sika.runtime.bridge import Event, Namespace
from sika.runtime.progress import TOOL_EVENTS
from sika.runtime.protocol.messages import MessageBlocks, as_chunk
from sika.runtime.recorder import INTERRUPT, STEP
from sika.runtime.request import RunRequest
from sika.storage.records import Json, Run

_ENDINGS = {"success": "completed", "error": "failed", "timeout": "failed"}
_INTERRUPT_KEY = f'"{INTERRUPT}":'.encode()


@dataclass(frozen=True)
class Told:
    method: str
    namespace: Namespace
    data: Any
    node: str | None = None


class Translator:
    def __init__(self, run: Run, channels: Collection[str]) -> None:
        self._run = run
        self._wants_messages = "messages" in channels
        self._speaking: dict[tuple[Namespace, str], MessageBlocks] = {}
        self._paused: dict[str, Namespace] = {}  # where each interrupt was first seen
        self._asked: set[str] = set()
        self._is_paused = False
        self._error: str | None = None

    def tell(self, event: Event) -> Iterator[Told]:
        """What a reader may skip comes last, so that it shifts no other event's number."""
        namespace = event.namespace
        match event.mode:
            case "metadata" | "gap":
                yield from self._begin()
            case "messages" if self._wants_messages:
                yield from self._message(namespace, *event.data)
            case "values" | "updates":
                yield from self._state(event, namespace)
            case "error":
                self._error = event.data["message"]
            case "end":
                yield from self._end(event.data["status"])
            case mode if mode in _PLAIN:
                method, convert = _PLAIN[mode]
                yield Told(method, namespace, convert(event.data))

    def _begin(self) -> Iterator[Told]:
        self._speaking.clear()
        yield Told("lifecycle", (), {"event": "running", "graph_name": self._run.graph_id})
        if answered := RunRequest.of(self._run).answered_ids:
            yield Told("input.answered", (), {"interrupt_ids": answered})

    def _end(self, status: str) -> Iterator[Told]:
        ending = "interrupted" if self._is_paused else _ENDINGS.get(status, "interrupted")
        failure = {"error": self._error} if self._error else {}
        yield Told("lifecycle", (), {"event": ending, "graph_name": self._run.graph_id, **failure})

    def _message(self, namespace: Namespace, message: Json, metadata: Json) -> Iterator[Told]:
        if (chunk := as_chunk(message)) is None:
            return
        node, made = metadata.get("langgraph_node", ""), []
        if (blocks := self._speaking.get((namespace, node))) is None:
            blocks = self._speaking[namespace, node] = MessageBlocks(message["id"])
            made.append(blocks.start())
        # Clients follow one message for each node. Another that it makes meanwhile comes with the values.
        if blocks.message_id == message["id"]:
            made += blocks.add(chunk)
            if chunk.chunk_position == "last":
                made += self._speaking.pop((namespace, node)).finish()
        yield from (Told("messages", namespace, data, node) for data in made)

    def _state(self, event: Event, namespace: Namespace) -> Iterator[Told]:
        encoded = event.encoded_data
        if event.mode == "values" and _INTERRUPT_KEY not in encoded:
            yield Told("values", namespace, orjson.Fragment(encoded))
        elif isinstance(data := orjson.loads(encoded), dict) and INTERRUPT in data:
            yield from self._pause(namespace, data.pop(INTERRUPT))
        elif event.mode == "values":
            yield Told("values", namespace, data)
        else:
            for node, values in (data or {}).items():
                yield Told("updates", namespace, {"node": node, "values": values or {}})
        if event.mode == "values":
            for key in [key for key in self._speaking if key[0] == namespace]:
                yield from (
                    Told("messages", namespace, data, key[1]) for data in self._speaking.pop(key).finish()
                )

    def _pause(self, namespace: Namespace, interrupts: list[Json]) -> Iterator[Told]:
        """The root tells of a pause last, once it is stored and may be answered."""
        self._is_paused = self._is_paused or not namespace
        for found in interrupts:
            place = self._paused.setdefault(found["id"], namespace)
            if not namespace and found["id"] not in self._asked:
                self._asked.add(found["id"])
                question = {"interrupt_id": found["id"], "payload": found["value"], "value": found["value"]}
                yield Told("input.requested", place, question)


def _tool(data: Json) -> Json:
    (event, field), payload = next(
        (old, data.get(new[1])) for old, new in TOOL_EVENTS.items() if new[0] == data["event"]
    )
    return {"event": event, "tool_call_id": data["toolCallId"], "tool_name": data["name"], field: payload}


def _subgraph(data: Json) -> Json:
    told: Json = {"event": data["event"], "graph_name": data["namespace"][-1].partition(":")[0]}
    if call_id := data.get("tool_call_id"):
        told["cause"] = {"type": "toolCall", "tool_call_id": call_id}
    return told | ({"error": data["error"]["message"]} if "error" in data else {})


def _custom(data: Any) -> Json:
    is_named = isinstance(data, dict) and data.keys() == {"name", "payload"} and isinstance(data["name"], str)
    return data if is_named else {"payload": data}


_PLAIN: dict[str, tuple[str, Callable[[Any], Json]]] = {
    "tools": ("tools", _tool),
    "lifecycle": ("lifecycle", _subgraph),
    "custom": ("custom", _custom),
    "tasks": ("tasks", dict),
    STEP: ("checkpoints", dict),
}
