"""Pauses before the tools that the config names, until the user approves, edits or rejects the call.

Which calls wait is written into the model's message. So a paused call still gets its answer if the config
changes meanwhile, and this middleware is in the chain even when no tool is named.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, TypeVar

from langchain.agents.middleware import ModelResponse
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langgraph.types import Command, Interrupt, interrupt
from pydantic import BaseModel, Field, ValidationError

from sika.agent.messages import joined, tool_error
from sika.agent.middleware.base import (
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    ToolHandler,
    ToolResult,
)
from sika.agent.tools.lookup import meant
from sika.config.middleware import ApprovalSettings
from sika.errors import InvalidInputError, spell_key
from sika.storage.records import Json

R = TypeVar("R", bound=ToolResult)

_MARK = "needs_approval"


class _Action(BaseModel):
    name: str
    args: Json


class _Approve(BaseModel):
    type: Literal["approve"]


class _Edit(BaseModel):
    type: Literal["edit"]
    edited_action: _Action


class _Reject(BaseModel):
    type: Literal["reject"]
    message: str | None = None


class _Answer(BaseModel):
    decisions: list[Annotated[_Approve | _Edit | _Reject, Field(discriminator="type")]] = Field(min_length=1)


class Approval(Middleware):
    def __init__(self, settings: ApprovalSettings, *, has_python: bool) -> None:
        """The built-in `python` can do all that `bash` can, so a rule for `bash` covers it too."""
        covers_bash = any(fnmatchcase("bash", pattern) for pattern in settings.tools)
        self._patterns = [*settings.tools, *(["python"] if has_python and covers_bash else [])]

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        response = await handler(request)
        return ModelResponse([*map(self._marked, response.result)]) if self._patterns else response

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        call = request.tool_call
        asking = next((m for m in reversed(request.state["messages"]) if isinstance(m, AIMessage)), None)
        if not asking or call["id"] not in asking.response_metadata.get(_MARK, ()):
            return await handler(request)
        question = {
            "action_requests": [
                {"name": call["name"], "args": call["args"], "description": f"Allow {call['name']} to run?"}
            ],
            "review_configs": [
                {"action_name": call["name"], "allowed_decisions": ["approve", "edit", "reject"]}
            ],
            "tool_call_id": call["id"],
        }
        match _parsed(interrupt(question)).decisions[0]:
            case _Approve():
                return await handler(request)
            case _Edit(edited_action=edited):
                return with_edit(
                    await handler(request.override(tool_call={**call, "args": edited.args})), edited.args
                )
            case _Reject(message=reason):
                why = f"They said: {reason}" if reason else "Do not try it again unless they ask."
                return tool_error(call, f"The user rejected this call, so it was not made. {why}", "rejected")

    def _marked(self, message: BaseMessage) -> BaseMessage:
        calls = message.tool_calls if isinstance(message, AIMessage) else []
        ids = [call["id"] for call in calls if self._is_named(call) or self._is_named(meant(call))]
        return (
            message.model_copy(update={"response_metadata": message.response_metadata | {_MARK: ids}})
            if ids
            else message
        )

    def _is_named(self, call: ToolCall) -> bool:
        return any(fnmatchcase(call["name"], pattern) for pattern in self._patterns)


def addressed_decisions(resume: Any, interrupts: Sequence[Json]) -> Any:
    """Gives decisions with no id to the waiting calls in their order. Each call has its own interrupt."""
    waiting = {
        found["id"]: found["value"]["action_requests"][0]["name"]
        for found in interrupts
        if isinstance(found["value"], dict) and found["value"].keys() >= {"action_requests", "tool_call_id"}
    }
    has_keys = isinstance(resume, dict) and bool(resume)
    if waiting and not (has_keys and resume.keys() <= {found["id"] for found in interrupts}):
        if len(waiting) < len(interrupts) and not (has_keys and "decisions" in resume):
            return resume
        if len(_parsed(resume).decisions) > len(waiting):
            raise InvalidInputError("command.resume.decisions", f"only {len(waiting)} call(s) are waiting")
        resume = {
            id_: {"decisions": [decision]}
            for id_, decision in zip(waiting, resume["decisions"], strict=False)
        }
    for id_ in waiting.keys() & resume if waiting else ():
        decision, *more = _parsed(resume[id_]).decisions
        if more or (isinstance(decision, _Edit) and decision.edited_action.name != waiting[id_]):
            raise InvalidInputError(
                "command.resume.decisions", f"expected one decision, about {waiting[id_]}"
            )
    return resume


def _parsed(answer: Any) -> _Answer:
    try:
        return _Answer.model_validate(answer)
    except ValidationError as error:
        first = error.errors()[0]
        problem = (
            first["msg"]
            if first["loc"]
            else 'expected an answer such as {"decisions": [{"type": "approve"}]}'
        )
        raise InvalidInputError(spell_key(("command", "resume", *first["loc"])), problem) from None


def is_approval(question: object) -> bool:
    return isinstance(question, dict) and {"action_requests", "tool_call_id"} <= question.keys()


def edits_in(resume: Any, interrupts: Iterable[Interrupt]) -> dict[str, Json]:
    """Finds the arguments that an answer changed, by the id of their call."""
    edits = {}
    for asked in interrupts:
        match resume.get(asked.id) if isinstance(resume, dict) else None, asked.value:
            case {"decisions": [{"type": "edit", "edited_action": {"args": args}}]}, {
                "tool_call_id": call_id
            }:
                edits[call_id] = args
    return edits


def with_edit(result: R, args: Json) -> R:
    """Tells the model and the user which arguments a call really ran with."""
    if isinstance(result, ToolMessage):
        note = f"[The user changed the arguments to {json.dumps(args, ensure_ascii=False)}.]"
        details = result.response_metadata | {"edited_args": args}
        return result.model_copy(
            update={"content": joined(note, result.content), "response_metadata": details}
        )
    if isinstance(result, Command) and isinstance(result.update, dict):
        messages = [
            with_edit(m, args) if isinstance(m, ToolMessage) else m for m in result.update.get("messages", ())
        ]
        return replace(result, update=result.update | {"messages": messages})
    return result
