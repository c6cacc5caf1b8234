"""Keeps a run going when a tool fails, says too much, blocks, or is cut short by a crash."""

import asyncio
import hashlib
import logging
import uuid
from dataclasses import replace

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from sika.agent.context import run_context, thread_files
from sika.agent.dependencies import AgentDependencies
from sika.agent.messages import shortened, tool_error, with_content
from sika.agent.middleware.base import Middleware, ToolHandler, ToolResult
from sika.agent.middleware.loops import signature
from sika.compat.langchain import is_async
from sika.config.middleware import ToolOutputSettings
from sika.errors import LostOwnershipError, OutageError, SikaError
from sika.storage import tool_calls
from sika.storage.database import Database
from sika.workspace import paths
from sika.workspace.workspaces import Workspaces, hide_host_paths, server_folders

logger = logging.getLogger(__name__)
_FOLDER = paths.parse(f"{paths.OUTPUTS}/.tool-results")
# read_file has its own limit, and is how the model reads what was moved.
_EXEMPT = ("read_file", "ask_clarification")
_SAFE_TO_REPEAT = ("ask_clarification", "write_todos", "task")
_UNKNOWN = (
    "The server restarted while this call was running, so its outcome is unknown: it may have done all, "
    "part or none of its work. Check before you make it again."
)
_PATIENCE_SECONDS = 30


class ToolErrors(Middleware):
    """Hands a tool's failure to the model, which can often put it right."""

    def __init__(self, deps: AgentDependencies) -> None:
        self._workspaces = deps.workspaces
        self._private = server_folders(deps.locations)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        try:
            result = await handler(request)
            if isinstance(result, ToolMessage) and isinstance(result.content, str):
                # Half a surrogate pair, as from a badly encoded file name, could be neither stored nor sent.
                result.content = result.content.encode(errors="replace").decode()
            return result
        except (GraphBubbleUp, OutageError, LostOwnershipError):
            raise  # None is the tool's failure: the run pauses, or goes on in another attempt.
        except SikaError as error:
            problem = str(error)
        except Exception as error:
            logger.warning("The tool %s failed.", request.tool_call["name"], exc_info=True)
            problem = hide_host_paths(
                f"{type(error).__name__}: {error}", thread_files(self._workspaces), self._private
            )
        return tool_error(request.tool_call, f"Error: {problem}")


class ToolOutputBudget(Middleware):
    """Moves a result that would crowd the context into a file, and leaves the model its start and end."""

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


class StartedCalls(Middleware):
    """Marks each call on disk before it starts, so that a recovered run does not repeat it unseen."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        call, context = request.tool_call, run_context()
        if call["name"] in _SAFE_TO_REPEAT or request.tool is None or context.checkpointer is None:
            return await handler(request)
        # The request for the call goes to disk before its mark.
        await context.checkpointer.synced(context.thread_id)
        answered = {m.tool_call_id for m in request.state["messages"] if isinstance(m, ToolMessage)}
        digest = hashlib.sha256(context.namespace.encode() + signature(call)).hexdigest()[:32]
        mark = await self._database.write(
            tool_calls.start, context.fence, context.task_id, call["id"] or "", digest, answered
        )
        if mark is None:
            return tool_error(call, _UNKNOWN, "stopped")
        try:
            return await handler(request)
        except GraphBubbleUp:
            # It paused to ask something, and is meant to run again.
            await self._database.write(tool_calls.forget, context.fence, mark)
            raise


class BlockingTools(Middleware):
    """Holds a cancelled run until a tool in an OS thread returns, since a cancel cannot reach it there."""

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool is None or is_async(request.tool):
            return await handler(request)
        working = asyncio.ensure_future(handler(request))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            await asyncio.wait([working], timeout=_PATIENCE_SECONDS)
            working.cancel()
            raise
