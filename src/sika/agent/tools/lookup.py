"""Lets the model look MCP tools up, when there are too many to send with every request.

A tool that it has found is called through `call_tool`. So the list of tools stays the same, which a
provider's prompt cache needs.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolCall

from sika.agent.context import run_context
from sika.agent.middleware.base import Middleware, ToolHandler, ToolResult
from sika.errors import SikaError
from sika.extensions.mcp.servers import McpServers, RemoteTool

FIND, CALL = "find_tools", "call_tool"

_MAX_FOUND = 5
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_a-zA-Z]")


class ToolLookup:
    def __init__(self, tools: Callable[[], Sequence[RemoteTool]]) -> None:
        self._tools = tools

    def find_tools(self, query: str) -> str:
        """Find tools of the connected services by name or keywords, and get their parameters."""
        tools = self._tools()
        found = [tool for tool in tools if tool.name == query.strip()] or _ranked(tools, query)[:_MAX_FOUND]
        lines = (
            json.dumps(
                {"name": t.name, "description": t.description, "parameters": t.parameters}, ensure_ascii=False
            )
            for t in found
        )
        return "\n".join(lines) or "No tool matches. Try other words, in English."

    async def call_tool(self, name: str, arguments: dict[str, Any] | None = None) -> str:
        """Call a tool that find_tools gave."""
        # A well-formed call never gets here: `CallThrough` has put the named tool in its place.
        raise SikaError(
            f"give a name from {FIND}, and its arguments as an object. Call other tools directly."
        )


class CallThrough(Middleware):
    """Outermost, so that approval, an operator's middleware and the guards all see the tool that is meant."""

    def __init__(self, mcp: McpServers) -> None:
        self._mcp = mcp

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool is None and request.tool_call["name"] == CALL:
            call = meant(request.tool_call)
            is_own = any(tool.name == call["name"] for tool in request.runtime.tools)
            actor_id = run_context().actor_id
            servers = (entry.for_user(actor_id) for entry in self._mcp.servers.values())
            if not (is_own or any(CALL in server.tools for server in servers)):
                request = request.override(tool_call=call)
        return await handler(request)


def meant(call: ToolCall) -> ToolCall:
    """The call that a call of `call_tool` stands for. Any other stands for itself."""
    if call["name"] != CALL or not isinstance(name := call["args"].get("name"), str):
        return call
    arguments = call["args"].get("arguments") or {}
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments)
    return {**call, "name": name, "args": arguments} if isinstance(arguments, dict) else call


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)}


def _ranked(tools: Sequence[RemoteTool], query: str) -> list[RemoteTool]:
    """A word counts for more the fewer tools have it, and double in a tool's name."""
    wanted = _words(query)
    hits = {tool: (wanted & _words(tool.name), wanted & _words(tool.description)) for tool in tools}
    having = Counter(word for in_name, in_text in hits.values() for word in in_name | in_text)

    def score(tool: RemoteTool) -> float:
        in_name, in_text = hits[tool]
        return sum(math.log(1 + len(tools) / having[word]) for word in (*in_name, *(in_name | in_text)))

    return sorted(filter(score, tools), key=score, reverse=True)
