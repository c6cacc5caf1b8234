"""Turns one run's events into the protocol's. The same events give the same ids, whoever reads them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from sika.runtime.bridge import Event, Namespace
from sika.runtime.progress import TOOL_EVENTS
from sika.runtime.protocol.messages import Speaker, as_chunk
from sika.runtime.recorder import INTERRUPT, STEP
from sika.runtime.request import RunRequest
from sika.storage.records import Json, Run

_ENDINGS = {"success": "completed", "error": "failed", "timeout": "failed"}
_INTERRUPT_KEY = f'"{INTERRUPT}":'.encode()
_REMOVAL = b'"remove"'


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
        self._speakers: defaultdict[tuple[Namespace, str], Speaker] = defaultdict(Speaker)
        self._latest: dict[str, Event] = {}  # the root's, by mode
        # After a gap a message may lack its beginning, until the state and then the end of a step have come.
        self._values_awaited = 0
        self._paused: dict[str, Namespace] = {}  # where each interrupt was first seen
        self._asked: set[str] = set()
        self._is_paused = False
        self._error: str | None = None

    def tell(self, event: Event) -> Iterator[Told]:
        """What a reader may skip comes last, so that it shifts no other event's number."""
        namespace = event.namespace
        match event.mode:
            case "metadata" | "gap":
                self._values_awaited = 2 if event.mode == "gap" else 0
                yield from self._begin()
            case "messages" if _REMOVAL in event.frame and event.data[0]["type"] == "remove":
                yield from self._withdraw(namespace, *event.data)
            case "messages" if self._wants_messages and not self._values_awaited:
                yield from self._message(namespace, *event.data)
            case "values":
                yield from self._state(event, namespace)
            case "updates":
                yield from self._updates(namespace, event.data or {})
            case "error":
                self._error = event.data["message"]
                yield from self._silence((), self._error)
            case "end":
                yield from self._end(event.data["status"])
            case mode if mode in _PLAIN:
                method, convert = _PLAIN[mode]
                yield Told(method, namespace, convert(event.data))
        if not namespace:
            self._latest[event.mode] = event

    def _begin(self) -> Iterator[Told]:
        self._speakers.clear()
        yield Told("lifecycle", (), {"event": "running", "graph_name": self._run.graph_id})
        if answered := RunRequest.of(self._run).answered_ids:
            yield Told("input.answered", (), {"interrupt_ids": answered})

    def _end(self, status: str) -> Iterator[Told]:
        ending = "interrupted" if self._is_paused else _ENDINGS.get(status, "interrupted")
        failure = {"error": self._error} if self._error else {}
        yield Told("lifecycle", (), {"event": ending, "graph_name": self._run.graph_id, **failure})

    def _message(self, namespace: Namespace, message: Json, metadata: Json) -> Iterator[Told]:
        if (chunk := as_chunk(message)) is not None:
            node = metadata.get("langgraph_node", "")
            for data in self._speakers[namespace, node].add(message["id"], chunk):
                yield Told("messages", namespace, data, node)

    def _withdraw(self, namespace: Namespace, message: Json, metadata: Json) -> Iterator[Told]:
        """@langchain/react lets go of a streamed message only once values have had it and then lack it."""
        match self._latest.get("values"), self._latest.get("messages"):
            case Event(data={"messages": [*stored]} as values), Event(data=[piece, _]) if (
                piece["id"] == message["id"]
            ):
                blank = {"type": "ai", "id": message["id"], "content": ""}
                yield Told("values", namespace, values | {"messages": [*stored, blank]})
                node = metadata.get("langgraph_node", "")
                for data in self._speakers[namespace, node].finish():
                    yield Told("messages", namespace, data, node)

    def _state(self, event: Event, namespace: Namespace) -> Iterator[Told]:
        encoded = event.encoded_data
        if _INTERRUPT_KEY in encoded and isinstance(data := event.data, dict) and INTERRUPT in data:
            interrupts = data.pop(INTERRUPT)
            if self._values_awaited:
                yield Told("values", namespace, data)
            yield from self._pause(namespace, interrupts)
        else:
            yield Told("values", namespace, orjson.Fragment(encoded))
        if not namespace:
            self._values_awaited = max(0, self._values_awaited - 1)
        yield from self._silence(namespace)

    def _updates(self, namespace: Namespace, data: Json) -> Iterator[Told]:
        if INTERRUPT in data:
            yield from self._pause(namespace, data[INTERRUPT])
        else:
            for node, values in data.items():
                yield Told("updates", namespace, {"node": node, "values": {} if values is None else values})

    def _silence(self, under: Namespace, error: str | None = None) -> Iterator[Told]:
        for namespace, node in [key for key in self._speakers if key[0][: len(under)] == under]:
            for data in self._speakers.pop((namespace, node)).finish(error):
                yield Told("messages", namespace, data, node)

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
