"""Keeps a run within `token_budget`, and its tools within the quota on the disk."""

from langchain.agents.middleware import ModelResponse
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage
from langgraph.config import get_config

from sika.agent.context import run_context
from sika.agent.middleware.base import (
    ContextSource,
    Middleware,
    ModelHandler,
    ModelResult,
    Notice,
    Request,
    ToolHandler,
    ToolResult,
)
from sika.agent.state import ThreadState
from sika.config.spending import TokenBudgetSettings
from sika.runtime.runs.meter import METER_KEY
from sika.storage.records import total_usage
from sika.workspace.quota import DiskQuota

_WRITING_TOOLS = ("write_file", "str_replace", "bash", "python")


class TokenBudget(ContextSource):
    """Tells the model when a run's tokens are nearly gone, and ends the run with an answer when they are."""

    def __init__(self, settings: TokenBudgetSettings) -> None:
        self._settings = settings

    async def notice(self, state: ThreadState, newest: AnyMessage) -> Notice | None:
        share = self._share_used()
        if not (share and self._settings.warn_threshold <= share < self._settings.hard_stop_threshold):
            return None
        return Notice(
            f"[This run has used {share:.0%} of its tokens. Finish with what you have, and answer.]"
        )

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        if (share := self._share_used()) and share >= self._settings.hard_stop_threshold:
            explanation = (
                "I stopped, because this answer has used all the tokens that one may. "
                "The work so far is kept. Tell me if you would like me to go on."
            )
            return ModelResponse(
                [AIMessage(explanation, response_metadata={"finish_reason": "token_capped"})]
            )
        return await handler(request)

    def _share_used(self) -> float:
        """Of the maximum that is nearest. Sub-agents, summaries and earlier attempts count."""
        run, settings = run_context().run, self._settings
        if run is None:
            return 0
        used = total_usage([*run.usage, get_config()["configurable"][METER_KEY].totals()])
        maximums = {
            "total_tokens": settings.max_tokens,
            "input_tokens": settings.max_input_tokens,
            "output_tokens": settings.max_output_tokens,
        }
        return max(used[kind] / maximum for kind, maximum in maximums.items() if maximum)


class RoomOnDisk(Middleware):
    """Refuses the tools that write files while the thread's owner has no room left."""

    def __init__(self, quota: DiskQuota) -> None:
        self._quota = quota

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if (call := request.tool_call)["name"] in _WRITING_TOOLS:
            content = str(call["args"].get("content", "")).encode(errors="replace")
            await self._quota.require_room(run_context().owner_id, len(content) or 1)
        return await handler(request)
