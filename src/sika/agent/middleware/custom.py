"""Loads the middleware that an operator names in the config."""

import asyncio
from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage

from sika.agent.messages import as_messages
from sika.agent.middleware.base import (
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    Update,
    merge_updates,
    overrides,
    updating,
)
from sika.agent.state import add_messages
from sika.compat.langchain import can_jump
from sika.config.imports import as_setting_error, import_object
from sika.config.middleware import CustomMiddlewareSettings
from sika.errors import KeyPath, SettingError

_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
_WRAPPERS = ("wrap_model_call", "wrap_tool_call")


def load_custom(entries: Sequence[CustomMiddlewareSettings]) -> list[Middleware]:
    links: list[Middleware] = []
    for index, entry in enumerate(entries):
        if entry.enabled:
            middleware = _load(entry, ("middleware", "custom", index))
            has_hooks = any(overrides(middleware, name) for hook in _HOOKS for name in (hook, f"a{hook}"))
            links += [_Hooks(middleware), middleware] if has_hooks else [middleware]
    return links


def _load(entry: CustomMiddlewareSettings, key: KeyPath) -> Middleware:
    found = import_object(entry.use, (*key, "use"))
    with as_setting_error(key, "cannot set the middleware up"):
        middleware = found if isinstance(found, AgentMiddleware) else found(**entry.arguments)
    if not isinstance(middleware, AgentMiddleware):
        raise SettingError((*key, "use"), f"'{entry.use}' is not a LangChain AgentMiddleware")
    for hook in _WRAPPERS:
        if overrides(middleware, hook) and not overrides(middleware, f"a{hook}"):
            raise SettingError(key, f"the agent runs async, so `{hook}` needs its twin `a{hook}`")
    for name in (name for hook in _HOOKS for name in (hook, f"a{hook}")):
        if can_jump(getattr(middleware, name)):
            raise SettingError(
                key, f"`{name}` jumps between nodes, which this graph lacks; use `awrap_model_call`"
            )
    return middleware


class _Hooks(Middleware):
    """Calls a middleware's before and after hooks inside the model's step.

    LangChain makes a node of each. Here a change of config would then strand the runs that are paused.
    """

    def __init__(self, middleware: Middleware) -> None:
        self._middleware = middleware

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        state: Update = {**request.state}

        async def call(*hooks: str) -> Update:
            updates = []
            for hook in hooks:
                updates.append(update := await self._call(hook, state, request.runtime))
                state.update(update, messages=add_messages(state["messages"], update["messages"]))
            return merge_updates(updates)

        turn_begins = any(isinstance(message, HumanMessage) for message in state["messages"][-1:])
        before = await call("before_agent", "before_model") if turn_begins else await call("before_model")
        messages = add_messages(request.messages, before["messages"])
        response = await handler(request.override(messages=messages, state=state))  # type: ignore[arg-type]
        state["messages"] = add_messages(state["messages"], response.result)
        turn_ends = not any(
            isinstance(message, AIMessage) and message.tool_calls for message in response.result
        )
        after = await call("after_model", "after_agent") if turn_ends else await call("after_model")
        return updating(ModelResponse([*before.pop("messages"), *response.result]), before | after)

    async def _call(self, hook: str, state: Update, runtime: Any) -> Update:
        update = None
        if overrides(self._middleware, f"a{hook}"):
            update = await getattr(self._middleware, f"a{hook}")(state, runtime)
        elif overrides(self._middleware, hook):
            update = await asyncio.to_thread(getattr(self._middleware, hook), state, runtime)
        return {**(update or {}), "messages": as_messages((update or {}).get("messages", []))}
