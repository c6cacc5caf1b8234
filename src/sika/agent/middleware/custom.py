"""Loads the middleware that an operator names in the config."""

from collections.abc import Sequence

from langchain.agents.middleware import AgentMiddleware

from sika.agent.middleware.chain import Middleware, overrides
from sika.config.imports import blame, import_object
from sika.config.settings import CustomMiddlewareSettings
from sika.errors import KeyPath, SettingError

_NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
_WRAPPERS = ("wrap_model_call", "wrap_tool_call")


def load_custom(entries: Sequence[CustomMiddlewareSettings]) -> list[Middleware]:
    return [_load(entry, ("middleware", "custom", i)) for i, entry in enumerate(entries) if entry.enabled]


def _load(entry: CustomMiddlewareSettings, key: KeyPath) -> Middleware:
    found = import_object(entry.use, (*key, "use"))
    with blame(key, "cannot set the middleware up"):
        middleware = found if isinstance(found, AgentMiddleware) else found(**entry.arguments)
    if not isinstance(middleware, AgentMiddleware):
        raise SettingError((*key, "use"), f"'{entry.use}' is not a LangChain AgentMiddleware")
    for hook in _NODE_HOOKS:
        if overrides(middleware, hook) or overrides(middleware, f"a{hook}"):
            raise SettingError(key, f"`{hook}` would add a node to the graph; use `awrap_model_call`")
    for hook in _WRAPPERS:
        if overrides(middleware, hook) and not overrides(middleware, f"a{hook}"):
            raise SettingError(key, f"the agent runs async, so `{hook}` needs its twin `a{hook}`")
    return middleware
