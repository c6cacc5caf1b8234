"""Moves a tool result that would crowd the context into a file, and leaves the model its start and end."""

import asyncio
import uuid
from dataclasses import replace

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from sika.agent.messages import shortened, with_content
from sika.agent.middleware.chain import Middleware, ToolHandler, ToolResult
from sika.agent.scope import thread_files
from sika.config.middleware import ToolOutputSettings
from sika.errors import SikaError
from sika.workspace import paths
from sika.workspace.workspaces import Workspaces

_FOLDER = paths.parse(f"{paths.OUTPUTS}/.tool-results")
# read_file has its own limit, and is how the model reads what was moved.
_EXEMPT = ("read_file", "ask_clarification")


class ToolOutputBudget(Middleware):
    def __init__(self, settings: ToolOutputSettings, workspaces: Workspaces) -> None:
        self._limit = settings.max_chars
        self._workspaces = workspaces

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        result = await handler(request)
        if request.tool_call["name"] in _EXEMPT:
            return result
        if isinstance(result, ToolMessage):
            return await self._within_budget(result)
        if isinstance(result, Command) and isinstance(result.update, dict) and "messages" in result.update:
            messages = [
                await self._within_budget(m) if isinstance(m, ToolMessage) else m
                for m in result.update["messages"]
            ]
            return replace(result, update=result.update | {"messages": messages})
        return result

    async def _within_budget(self, result: ToolMessage) -> ToolMessage:
        if len(text := result.text) <= self._limit:
            return result
        files, path = thread_files(self._workspaces), _FOLDER / f"{uuid.uuid4().hex[:12]}.txt"
        try:
            await asyncio.to_thread(files.create)
            await asyncio.to_thread(files.write, path, text.encode(errors="replace"))
            note = f"[The whole output, {len(text)} characters, is in {path}. Use read_file or grep on it.]"
        except (SikaError, OSError):
            note = "[The whole output could not be saved to a file.]"
        return with_content(result, f"{shortened(text, self._limit // 2)}\n\n{note}")
