"""LangGraph's private names."""

from collections.abc import Iterable, Mapping
from typing import Any

from langgraph._internal._config import DEFAULT_RECURSION_LIMIT, recast_checkpoint_ns
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER as CHECKPOINTER_KEY
from langgraph._internal._constants import CONFIG_KEY_RESUME_MAP as RESUME_MAP_KEY
from langgraph._internal._constants import CONFIG_KEY_RESUMING as RESUMING_KEY
from langgraph._internal._constants import CONFIG_KEY_RUNTIME as RUNTIME_KEY
from langgraph._internal._constants import INPUT
from langgraph._internal._serde import build_serde_allowlist
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph.state import _get_json_schema
from langgraph.pregel import Pregel
from langgraph.pregel._checkpoint import achannels_from_checkpoint

# LangGraph gives messages stable ids before it stores them only for this very reducer.
from langgraph.pregel._messages import _messages_delta_reducer as messages_reducer
from langgraph.pregel._messages import input_message_id
from langgraph.store.memory import _does_match as matches_namespace

from sika.compat.checkpoints import DeltaSnapshot

__all__ = [
    "CHECKPOINTER_KEY", "DEFAULT_RECURSION_LIMIT", "INPUT", "RESUME_MAP_KEY", "RESUMING_KEY",
    "RUNTIME_KEY", "DeltaSnapshot", "input_message_id", "matches_namespace", "messages_reducer",
    "recast_checkpoint_ns",
]  # fmt: skip


def state_schema(graph: Pregel[Any, Any, Any, Any]) -> dict[str, Any] | None:
    """The JSON Schema of a graph's whole state. None for a graph that no StateGraph built."""
    if (builder := getattr(graph, "builder", None)) is None:
        return None
    return _get_json_schema(builder.state_schema, builder.schemas, builder.channels, graph.get_name("State"))


def state_classes(graph: Pregel[Any, Any, Any, Any]) -> set[tuple[str, ...]]:
    """The classes that a graph's checkpoints may hold, each as the names of its module and of itself."""
    schemas: Iterable[type] = builder.schemas if (builder := getattr(graph, "builder", None)) else ()
    return build_serde_allowlist(schemas=[*schemas], channels=graph.channels)


async def inline_deltas(
    saved: CheckpointTuple, channels: Mapping[str, Any], saver: BaseCheckpointSaver[Any]
) -> None:
    """Writes the whole value of each delta channel into a checkpoint, so that it needs no ancestors."""
    loaded, _ = await achannels_from_checkpoint(channels, saved.checkpoint, saver=saver, config=saved.config)
    for name, channel in loaded.items():
        if channel.is_available() and name in saved.checkpoint["channel_versions"]:
            saved.checkpoint["channel_values"][name] = DeltaSnapshot(channel.get())
