"""Repairs what goes to a model and what comes back, so that one bad message does not end a thread."""

import itertools
import re
import uuid
from collections import defaultdict, deque
from collections.abc import Sequence

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)

from sika.agent.context import run_context
from sika.agent.messages import CANCELLED, joined, text_of, tool_error, with_content
from sika.agent.middleware.base import Middleware, ModelHandler, ModelResult, Request
from sika.agent.model_call import announce
from sika.models.catalog import ModelCatalog
from sika.models.provider_state import STAMP
from sika.models.providers import COMPATIBLE, Provider

VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
UNNAMED = "unnamed_tool"

_FILTERED = ("content_filter", "refusal")
_BAD_ARGUMENTS = (
    "Error: the arguments were not a complete JSON object, so the call was not made. "
    "If they were cut off for length, do the work in smaller parts."
)


class HistoryRepair(Middleware):
    """Makes any transcript into a history that a strict provider accepts, for the request alone."""

    def __init__(self, models: ModelCatalog) -> None:
        self._models = models

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        system = request.system_message
        for message in request.messages:
            if isinstance(message, SystemMessage) and (text := message.text).strip():
                system = with_content(system, joined(system.content, text)) if system else SystemMessage(text)
        model = await self._models.get(run_context().options.choose(self._models))
        messages = repaired(request.messages, model.provider, sees_images=model.settings.supports_vision)
        return await handler(request.override(system_message=system, messages=messages))


def repaired(
    messages: Sequence[AnyMessage], provider: Provider = COMPATIBLE, *, sees_images: bool
) -> list[AnyMessage]:
    history: list[AnyMessage] = []
    used_ids: set[str] = set()
    for message, results in _with_results(messages):
        if isinstance(message, AIMessage):
            if message.tool_calls or message.invalid_tool_calls:
                history += _paired(message, results, used_ids, provider)
            elif (text := text_of(message)) and not text.isspace():
                history.append(message)
        elif message.content:
            if not isinstance(message, HumanMessage):
                message = HumanMessage(message.content)
            if not sees_images and isinstance(message.content, list):
                message = with_content(message, [_unless_image(block) for block in message.content])
            if history and isinstance(history[-1], HumanMessage):
                message = with_content(message, joined(history.pop().content, message.content))
            elif history and isinstance(history[-1], ToolMessage) and not provider.allows_user_after_tool:
                history.append(AIMessage("(Results received.)"))
            history.append(message)
    return history or [HumanMessage("(The user sent an empty message.)")]


def _with_results(messages: Sequence[AnyMessage]) -> list[tuple[AnyMessage, dict[str, deque[ToolMessage]]]]:
    """Each message, with the tool results that come before the next message that calls tools."""
    found: list[tuple[AnyMessage, dict[str, deque[ToolMessage]]]] = []
    results: dict[str, deque[ToolMessage]] = defaultdict(deque)
    for message in messages:
        if isinstance(message, ToolMessage):
            results[message.tool_call_id].append(message)
        elif not isinstance(message, SystemMessage):
            if message.__dict__.get("tool_calls"):
                results = defaultdict(deque)
            found.append((message, results))
    return found


def _paired(
    message: AIMessage, results: dict[str, deque[ToolMessage]], used_ids: set[str], provider: Provider
) -> list[AnyMessage]:
    calls: list[ToolCall] = []
    answers = []
    for given in message.tool_calls:
        candidates = itertools.chain([given["id"] or ""], map(_spare_id, itertools.count(len(used_ids))))
        call_id = next(one for one in candidates if one not in used_ids and provider.call_id.fullmatch(one))
        used_ids.add(call_id)
        call = ToolCall(
            id=call_id,
            name=given["name"] if VALID_NAME.fullmatch(given["name"]) else UNNAMED,
            args=given["args"],
            type="tool_call",
        )
        waiting = results.get(given["id"] or "")
        answer = waiting.popleft() if waiting else tool_error(call, CANCELLED)
        if (answer.tool_call_id, answer.name or call["name"]) != (
            call_id,
            call["name"],
        ) or not answer.content:
            content = answer.content or "(no output)"
            answer = answer.model_copy(
                update={"tool_call_id": call_id, "name": call["name"], "content": content}
            )
        calls.append(call)
        answers.append(answer)
    if calls != message.tool_calls or message.invalid_tool_calls:
        message = with_calls(message, calls)
    return [message, *answers] if calls or message.text.strip() else []


def _spare_id(number: int) -> str:
    """Makes an id of nine letters and digits, which is the one form that every provider takes."""
    return f"call{number:05}"


def with_calls(message: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """Replaces a message's tool calls, and drops the copies that some providers keep beside them."""
    content, metadata = message.content, message.response_metadata
    if isinstance(content, list):
        # It is no longer the reply that the provider signed.
        metadata = {key: value for key, value in metadata.items() if key != STAMP}
        content = [
            b
            for b in content
            if isinstance(b, str) or b.get("type") not in ("tool_use", "tool_call", "function_call")
        ]
    extras = {key: value for key, value in message.additional_kwargs.items() if key != "tool_calls"}
    return message.model_copy(
        update={
            "tool_calls": calls,
            "invalid_tool_calls": [],
            "content": content,
            "additional_kwargs": extras,
            "response_metadata": metadata,
        }
    )


def _unless_image(block: str | dict[str, object]) -> str | dict[str, object]:
    if isinstance(block, dict) and block.get("type") in ("image", "image_url"):
        return {"type": "text", "text": "(An image was here. This model cannot see images.)"}
    return block


class ReplyRepair(Middleware):
    """Repairs a malformed or odd reply before it is saved, and tells the model what was wrong with it."""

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
