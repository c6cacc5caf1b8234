"""Makes the lead agent into a custom one: its own prompt, tool groups and sampling."""

from collections.abc import Mapping

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.language_models import BaseChatModel

from sika.agent.messages import tool_error, with_instructions
from sika.agent.middleware.chain import (
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    ToolHandler,
    ToolResult,
)
from sika.agent.scope import run_options

_SPELLINGS = {
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens", "max_output_tokens", "num_predict"),
}


class Profile(Middleware):
    def __init__(self, groups: Mapping[str, set[str]]) -> None:
        """`groups` has those of each tool under `tools:`. A middleware's own tools are not held back."""
        self._groups = groups

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        options = run_options()
        if soul := options.get("soul"):
            request = with_instructions(request, f"# Your role\n{soul}")
        if options.get("tool_groups") is not None:
            request = request.override(
                tools=[t for t in request.tools if self._allows(getattr(t, "name", ""))]
            )
        if sampling := options.get("model_settings"):
            request = request.override(model=_sampling(request.model, sampling))
        return await handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if not self._allows(name := request.tool_call["name"]):
            return tool_error(request.tool_call, f"Error: {name} is not available in this run.")
        return await handler(request)

    def _allows(self, name: str) -> bool:
        wanted = run_options().get("tool_groups")
        return wanted is None or name not in self._groups or not self._groups[name].isdisjoint(wanted)


def _sampling(model: BaseChatModel, settings: Mapping[str, float | None]) -> BaseChatModel:
    known = type(model).model_fields
    return model.model_copy(
        update={
            field: value
            for key, value in settings.items()
            if value is not None
            for field in _SPELLINGS[key]
            if field in known
        }
    )
