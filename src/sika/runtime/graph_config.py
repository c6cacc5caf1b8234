"""The config and the runtime context that a run's graph is given."""

import dataclasses
from typing import Any

from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

from sika.config.settings import Settings
from sika.runtime.graphs import Graph
from sika.runtime.request import RunRequest, without_reserved
from sika.storage.records import Json, Run


def config_of(request: RunRequest, run: Run, base: RunnableConfig, settings: Settings) -> RunnableConfig:
    """`base` is what any call on the run's thread gets."""
    ours = {"run_id": run.run_id, "assistant_id": run.assistant_id, "graph_id": run.graph_id}
    limit = settings.max_recursion_limit
    config: RunnableConfig = {
        "configurable": without_reserved(request.config.configurable) | base["configurable"] | ours,
        "metadata": without_reserved(request.config.metadata | run.metadata) | ours,
        "tags": request.config.tags,
        "recursion_limit": min(request.config.recursion_limit or limit, limit),
    }
    if request.config.max_concurrency:
        config["max_concurrency"] = request.config.max_concurrency
    if request.config.run_name:
        config["run_name"] = request.config.run_name
    return config


def for_hosted(request: RunRequest, graph: Graph, config: RunnableConfig) -> RunnableConfig:
    """Older graphs look for the context in `configurable`, and a graph may bring its own step limit."""
    limit = request.config.recursion_limit or (graph.config or {}).get("recursion_limit")
    return {
        **config,
        "configurable": config["configurable"] | without_reserved(request.context),
        "recursion_limit": min(limit or config["recursion_limit"], config["recursion_limit"]),
    }


def context_of(request: RunRequest, run: Run, settings: Settings) -> Json:
    ours = {
        "thread_id": run.thread_id,
        "run_id": run.run_id,
        "user_id": run.owner_id,
        "app_config": settings,
    }
    return without_reserved(request.context) | ours


def fitted_context(schema: Any, config: RunnableConfig, context: Json) -> Json:
    """A class takes only its own fields. Older clients put them in `configurable`."""
    if dataclasses.is_dataclass(schema):
        names = {field.name for field in dataclasses.fields(schema)}
    elif isinstance(schema, type) and issubclass(schema, BaseModel):
        names = {field.alias or name for name, field in schema.model_fields.items()}
    else:
        return (without_reserved(config["configurable"]) if schema else {}) | context
    return {name: value for name, value in (config["configurable"] | context).items() if name in names}
