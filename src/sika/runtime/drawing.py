"""What an assistant's graph looks like: its nodes, its schemas and its subgraphs."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from langgraph.graph.state import StateGraph, _get_json_schema
from langgraph.pregel import Pregel

from sika.runtime.graphs import Graph, GraphRegistry
from sika.runtime.runs.request import without_reserved
from sika.storage.records import Assistant, Json, User


def graph_of(graphs: GraphRegistry, user: User, assistant: Assistant) -> AbstractAsyncContextManager[Graph]:
    config = graphs.config_for(user, "")
    ours = config["configurable"] | {"assistant_id": assistant.assistant_id, "graph_id": assistant.graph_id}
    config["configurable"] = without_reserved(assistant.config.get("configurable", {})) | ours
    return graphs.open(assistant.graph_id, "assistants.read", config, assistant.context)


async def drawing(graph: Graph, xray: int | bool) -> Json:
    return await asyncio.to_thread(lambda: graph.get_graph(xray=xray).to_json())


def schemas(graph: Graph, graph_id: str) -> Json:
    """Blocks. A schema that JSON cannot express is null."""
    builder = getattr(graph, "builder", None)
    context = _or_none(graph.get_context_jsonschema)
    return {
        "graph_id": graph_id,
        "input_schema": _or_none(graph.get_input_jsonschema),
        "output_schema": _or_none(graph.get_output_jsonschema),
        "state_schema": builder and _or_none(lambda: _state_schema(graph, builder)),
        "config_schema": context,
        "context_schema": context,
    }


def subgraphs(graph: Graph, namespace: str | None, *, recurse: bool) -> Json:
    """Blocks."""
    found = graph.get_subgraphs(namespace=namespace, recurse=recurse)
    return {name: schemas(inner, inner.get_name()) for name, inner in found if isinstance(inner, Pregel)}


def _state_schema(graph: Graph, builder: StateGraph[Any]) -> Json:
    return _get_json_schema(builder.state_schema, builder.schemas, builder.channels, graph.get_name("State"))


def _or_none(make: Callable[[], Any]) -> Any:
    try:
        return make()
    except Exception:
        return None
