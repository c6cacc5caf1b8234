"""Mends a malformed or odd reply before it is saved, and tells the model what was wrong with it."""

import uuid

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from sika.agent.guards.history import UNNAMED, VALID_NAME, with_calls
from sika.agent.messages import tool_error, with_content
from sika.agent.middleware.chain import Middleware, ModelHandler, ModelResult, Request
from sika.agent.model_call import announce

_FILTERED = ("content_filter", "refusal")
_BAD_ARGUMENTS = (
    "Error: the arguments were not a complete JSON object, so the call was not made. "
    "If they were cut off for length, do the work in smaller parts."
)


class ReplyRepair(Middleware):
    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        reply = (await handler(request)).result[0]
        if _is_empty(reply) and not _was_filtered(reply):
            reply = (await handler(request)).result[0]
        assert isinstance(reply, AIMessage)
        if _was_filtered(reply):
            reply = with_calls(reply, [])
        if _is_empty(reply):
            why = (
                "The provider's content filter withheld the reply."
                if _was_filtered(reply)
                else "The model gave an empty reply, twice."
            )
            announce(reply, why)
            return ModelResponse([with_content(reply, why)])
        return ModelResponse(_mended(reply))


def _is_empty(reply: BaseMessage) -> bool:
    return isinstance(reply, AIMessage) and not (
        reply.text.strip() or reply.tool_calls or reply.invalid_tool_calls
    )


def _was_filtered(reply: BaseMessage) -> bool:
    return any(
        reply.response_metadata.get(key) in _FILTERED for key in ("finish_reason", "normalized_finish_reason")
    )


def _mended(reply: AIMessage) -> list[BaseMessage]:
    calls: list[ToolCall] = []
    errors = []
    for given in (*reply.tool_calls, *reply.invalid_tool_calls):
        name, args, call_id = given["name"] or "", given["args"], given["id"]
        if not call_id or any(call["id"] == call_id for call in calls):
            call_id = f"call_{uuid.uuid4().hex[:24]}"
        is_named = VALID_NAME.fullmatch(name)
        call = ToolCall(
            id=call_id,
            name=name if is_named else UNNAMED,
            args=args if isinstance(args, dict) else {},
            type="tool_call",
        )
        calls.append(call)
        if not is_named:
            errors.append(tool_error(call, f"Error: {name[:100]!r} is not the name of a tool."))
        elif not isinstance(args, dict):
            errors.append(tool_error(call, _BAD_ARGUMENTS))
    return [reply if calls == reply.tool_calls else with_calls(reply, calls), *errors]
