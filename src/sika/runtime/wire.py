"""LangGraph's objects in the JSON shapes that its clients expect."""

import base64
import dataclasses
import json
import math
from collections import deque
from collections.abc import Mapping
from datetime import date, time
from enum import Enum
from typing import Any

import orjson
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.errors import GraphRecursionError
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.types import Interrupt, PregelTask, Send, StateSnapshot
from pydantic import BaseModel

from sika.config.section import Section
from sika.errors import LimitError, NotFoundError, RunError, SikaError, UnavailableError
from sika.storage.records import Json

_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY
_ERROR_CODES = (
    (LimitError, "limit_reached"),
    (UnavailableError, "server_unavailable"),
    (NotFoundError, "not_found"),
    (SikaError, "run_refused"),
)


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value, default=_simplify, option=_OPTIONS)
    except TypeError:
        # orjson refuses integers beyond 64 bits, half a surrogate pair, and tuples as keys.
        return json.dumps(_simplify_all(value), ensure_ascii=False).encode(errors="replace")


def plain(value: Any) -> Any:
    """Converts a value to what JSON can hold."""
    return orjson.loads(encode(value))


def _simplify_all(value: Any) -> Any:
    match value:
        case Enum():
            return _simplify_all(value.value)
        case None | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else None
        case date() | time():
            return value.isoformat()
        case dict():
            return {k if isinstance(k, str | int) else str(k): _simplify_all(v) for k, v in value.items()}
        case list():
            return [*map(_simplify_all, value)]
    return _simplify_all(_simplify(value))


def _simplify(value: Any) -> Any:
    match value:
        case BaseMessage():
            return {**value.__dict__, **(value.model_extra or {})}
        case Section() | Runtime() | ToolRuntime():
            return f"({type(value).__name__})"  # These hold the server's keys.
        case BaseModel():
            return value.model_dump()
        case Interrupt():
            schema = {"response_schema": value.response_schema} if value.response_schema else {}
            return {"id": value.id, "value": value.value, **schema}
        case Send():
            return {"node": value.node, "input": value.arg}
        case Mapping():
            return dict(value)
        case set() | frozenset() | deque() | tuple():
            return list(value)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.tolist() if type(value).__module__ == "numpy" else str(value)


def as_output(values: Any, channels: Any) -> Any:
    """Cuts values down to a graph's output channels, which are a list unless the output is one bare value."""
    if isinstance(channels, list) and isinstance(values, dict):
        return {key: value for key, value in values.items() if key in channels or key == INTERRUPT}
    return values


def error(name: str, message: str, code: str, details: str | None = None) -> Json:
    return {"error": name, "name": name, "message": message, "code": code, "details": details}


def failure(cause: BaseException) -> Json:
    """Describes an exception for clients. `name` is its class, as LangGraph's clients expect."""
    name = type(cause).__name__
    if isinstance(cause, RunError):
        return error(name, str(cause), cause.code, cause.details)
    if isinstance(cause, GraphRecursionError):
        message = "The run reached its limit of steps (`recursion_limit`). The work so far is kept."
        return error(name, message, "step_limit", str(cause))
    code = next((code for kind, code in _ERROR_CODES if isinstance(cause, kind)), "graph_error")
    return error(name, str(cause), code)


def checkpoint(config: Mapping[str, Any] | None) -> Json | None:
    if config is None:
        return None
    address = config["configurable"]
    return {
        "thread_id": address["thread_id"],
        "checkpoint_ns": address.get("checkpoint_ns", ""),
        "checkpoint_id": address.get("checkpoint_id"),
        "checkpoint_map": address.get("checkpoint_map") or {},
    }


def state(snapshot: StateSnapshot) -> Json:
    here, parent = checkpoint(snapshot.config), checkpoint(snapshot.parent_config)
    return {
        "values": snapshot.values,
        "next": snapshot.next,
        "tasks": [_task(task) for task in snapshot.tasks],
        "interrupts": snapshot.interrupts,
        "metadata": snapshot.metadata or {},
        "created_at": snapshot.created_at,
        "checkpoint": here,
        "parent_checkpoint": parent,
        "checkpoint_id": here and here["checkpoint_id"],
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }


def _task(task: PregelTask) -> Json:
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": str(task.error) if task.error else None,
        "interrupts": task.interrupts,
        "checkpoint": checkpoint(task.state) if isinstance(task.state, dict) else None,
        "state": state(task.state) if isinstance(task.state, StateSnapshot) else None,
        "result": task.result,
    }


def checkpoint_event(payload: Json) -> Json:
    """Cuts the library's payload, which holds the run's whole config, down to the addresses."""
    here, parent = checkpoint(payload["config"]), checkpoint(payload["parent_config"])
    return payload | {
        "config": {"configurable": here},
        "parent_config": parent and {"configurable": parent},
        "checkpoint": here,
        "parent_checkpoint": parent,
    }


def step(payload: Json) -> Json:
    parent, metadata = checkpoint(payload["parent_config"]), payload["metadata"]
    return {
        "id": payload["config"]["configurable"]["checkpoint_id"],
        **({"parent_id": parent["checkpoint_id"]} if parent else {}),
        "step": metadata["step"],
        "source": metadata["source"],
    }
