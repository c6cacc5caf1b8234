"""Makes tools and their definitions for providers. Both are cached, since LangChain is slow at that."""

import logging
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from inspect import iscoroutinefunction
from typing import Annotated, Any, TypeVar

from langchain_core.tools import ArgsSchema, BaseTool, StructuredTool, create_schema_from_function
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic.json_schema import SkipJsonSchema

from sika.agent.middleware.base import Tool
from sika.agent.tools.mcp import McpTool
from sika.models import tokens
from sika.models.providers import Provider
from sika.models.tool_schemas import UnusableSchemaError, simplified
from sika.storage.records import Json

logger = logging.getLogger(__name__)

T = TypeVar("T")
# An argument that works, but is needed too seldom to be described in every request.
Unlisted = Annotated[T, SkipJsonSchema()]


def as_tool(method: Any) -> BaseTool:
    return StructuredTool.from_function(
        **{"coroutine" if iscoroutinefunction(method) else "func": method},
        description=" ".join(method.__doc__.split()),
        args_schema=_arguments(method.__func__),
    )


def function_as_tool(function: Callable[..., Any]) -> BaseTool:
    return _remembered(function) if isinstance(function, Hashable) else make_tool(function)


@cache
def _remembered(function: Callable[..., Any]) -> BaseTool:
    return make_tool(function)


@cache
def _arguments(function: Callable[..., Any]) -> ArgsSchema:
    return create_schema_from_function(function.__name__, function)


class ToolDefinitions:
    """Remembers the definitions of the graph's own tools, since LangChain is slow to work them out."""

    def __init__(self) -> None:
        # By the id of a tool, which is kept with it so that the id stays its own.
        self._converted: dict[int, tuple[BaseTool, Json]] = {}
        self._fitted: dict[tuple[int, Provider], tuple[Json | None, int]] = {}

    def learn(self, tools: Sequence[BaseTool]) -> None:
        for tool in tools:
            if id(tool) not in self._converted:
                self._converted[id(tool)] = tool, convert_to_openai_tool(tool)

    def of(self, tools: Sequence[Tool], provider: Provider) -> list[Any]:
        definitions = [found for tool in tools if (found := self._sized(tool, provider)[0])]
        if provider.max_tools and len(definitions) > provider.max_tools:
            logger.warning(
                "Of %d tools, this provider takes the first %d.", len(definitions), provider.max_tools
            )
        return definitions[: provider.max_tools]

    def tokens(self, tools: Sequence[Tool], provider: Provider) -> int:
        return sum(self._sized(tool, provider)[1] for tool in tools)

    def _sized(self, tool: Tool, provider: Provider) -> tuple[Json | None, int]:
        if isinstance(tool, McpTool):
            return tool.definition, tool.size
        if not isinstance(tool, BaseTool):
            return _with_size(tool)  # An operator's middleware wrote it for this provider.
        if id(tool) not in self._converted:
            return _with_size(_fitted(convert_to_openai_tool(tool), provider))
        key = id(tool), provider
        if key not in self._fitted:
            self._fitted[key] = _with_size(_fitted(self._converted[id(tool)][1], provider))
        return self._fitted[key]


def _fitted(definition: Json, provider: Provider) -> Json | None:
    if not (function := definition.get("function")) or function.get("strict"):
        return definition
    try:
        parameters = provider.tool_schema(simplified(function.get("parameters", {})))
    except UnusableSchemaError as error:
        logger.warning("The tool %s is left out: %s.", function["name"], error)
        return None
    return definition | {"function": function | {"parameters": parameters}}


def _with_size(definition: Json | None) -> tuple[Json | None, int]:
    return definition, tokens.by_characters(str(definition or ""))
