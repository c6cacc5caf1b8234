"""Makes a tool of a method."""

from collections.abc import Callable
from functools import cache
from inspect import iscoroutinefunction
from typing import Any

from langchain_core.tools import ArgsSchema, BaseTool, StructuredTool, create_schema_from_function


def as_tool(method: Any) -> BaseTool:
    return StructuredTool.from_function(
        **{"coroutine" if iscoroutinefunction(method) else "func": method},
        description=" ".join(method.__doc__.split()),
        args_schema=_arguments(method.__func__),
    )


@cache
def _arguments(function: Callable[..., Any]) -> ArgsSchema:
    """Working these out again would be half the cost of each config reload."""
    return create_schema_from_function(function.__name__, function)
