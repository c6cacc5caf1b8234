"""LangChain's private names. Those of langchain-openai are in `models/openai_chat.py`."""

from collections.abc import Callable

from langchain_core.tools import BaseTool


def is_async(tool: BaseTool) -> bool:
    """Whether a tool runs on the event loop. LangChain runs any other in an OS thread."""
    return bool(getattr(tool, "coroutine", type(tool)._arun is not BaseTool._arun))


def can_jump(hook: Callable[..., object]) -> bool:
    """Whether a middleware's hook is declared to jump to another node."""
    return bool(getattr(hook, "__can_jump_to__", None))
