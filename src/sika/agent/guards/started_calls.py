"""Keeps a tool that was in flight at a crash from running again unseen.

A recovered run repeats the step that was cut short. So each call is marked on disk before it starts.
"""

import hashlib

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from sika.agent.guards.loops import signature
from sika.agent.messages import tool_error
from sika.agent.middleware.chain import Middleware, ToolHandler, ToolResult
from sika.agent.scope import run_checkpointer, run_fence, run_options
from sika.storage import tool_calls
from sika.storage.database import Database

_SAFE_TO_REPEAT = ("ask_clarification", "write_todos", "task")
_UNKNOWN = (
    "The server restarted while this call was running, so its outcome is unknown: it may have done all, "
    "part or none of its work. Check before you make it again."
)


class StartedCalls(Middleware):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        call, options = request.tool_call, run_options()
        if call["name"] in _SAFE_TO_REPEAT or request.tool is None:
            return await handler(request)
        # The request for the call goes to disk before its mark.
        await run_checkpointer().synced(options["thread_id"])
        answered = {m.tool_call_id for m in request.state["messages"] if isinstance(m, ToolMessage)}
        agent = options["checkpoint_ns"].rpartition("|")[0]  # empty for the lead agent
        digest = hashlib.sha256(agent.encode() + signature(call)).hexdigest()[:32]
        mark = await self._database.write(tool_calls.start, run_fence(), call["id"] or "", digest, answered)
        if mark is None:
            return tool_error(call, _UNKNOWN)
        try:
            return await handler(request)
        except GraphBubbleUp:
            # It paused to ask something, and is meant to run again.
            await self._database.write(tool_calls.forget, run_fence(), mark)
            raise
