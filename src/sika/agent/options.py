"""A run's options, which a client may put in `context` or in `config.configurable`."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from langgraph.config import get_config

RUN_OPTIONS = ("model_name", "thinking_enabled", "reasoning_effort")


def run_options(context: dict[str, Any] | None) -> Mapping[str, Any]:
    return ChainMap(context or {}, get_config().get("configurable", {}))
