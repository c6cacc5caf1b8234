"""The LangGraph SDK's private names. It lets users register handlers, but only its own server read them."""

from collections.abc import Callable
from typing import Any

from langgraph_sdk import Auth
from langgraph_sdk.runtime import _ExecutionRuntime as ExecutionRuntime
from langgraph_sdk.runtime import _ReadRuntime as ReadRuntime

__all__ = ["ExecutionRuntime", "ReadRuntime"]


def authenticator_of(auth: Auth) -> Callable[..., Any] | None:
    return auth._authenticate_handler


def handler_for(auth: Auth, resource: str, action: str) -> Callable[..., Any] | None:
    """The most specific `@auth.on` handler for an action."""
    keys = ((resource, action), (resource, "*"), ("*", action))
    found = next(filter(None, map(auth._handlers.get, keys)), auth._global_handlers)
    return found[-1] if found else None
