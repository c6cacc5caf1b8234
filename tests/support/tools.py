"""Tools and middleware that the tests plug in through config.yaml."""

import asyncio
from pathlib import Path
from typing import TypedDict

from langchain.agents.middleware import AgentMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import SystemMessage
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def nap(seconds: float, slow_to_stop: float = 0, log: str = "") -> str:
    """Sleep, after adding a line to the file `log`."""
    if log:
        await asyncio.to_thread(_add_line, log)
    try:
        await asyncio.sleep(seconds)
    finally:
        await asyncio.sleep(slow_to_stop)
    return "rested"


async def ask(question: str, then_nap: float = 0) -> str:
    """Ask the user."""
    answer = interrupt(question)
    await asyncio.sleep(then_nap)
    return f"answer: {answer}"


async def whoami(runtime: ToolRuntime) -> dict:
    """Report the runtime context."""
    context, configurable = runtime.context, runtime.config["configurable"]
    return {
        **{key: context.get(key) for key in ("thread_id", "run_id", "user_id", "colour")},
        "configured_thread": configurable["thread_id"],
        "identity": runtime.server_info.user.identity,
        "models": [model.name for model in context["app_config"].models],
    }


async def announce(note: str, runtime: ToolRuntime) -> str:
    """Send a custom event."""
    runtime.stream_writer({"note": note})
    return "sent"


class _Count(TypedDict):
    count: int


async def _double(state: _Count) -> _Count:
    return {"count": state["count"] * 2}


_doubler = StateGraph(_Count).add_node("double", _double).add_edge(START, "double").compile()


async def nested(count: int) -> int:
    """Double a number in a subgraph."""
    return (await _doubler.ainvoke({"count": count}))["count"]


class Signature(AgentMiddleware):
    def __init__(self, text):
        self.text = text

    async def awrap_model_call(self, request, handler):
        return await handler(request.override(system_message=SystemMessage(self.text)))


def _add_line(path):
    with Path(path).open("a") as log:
        log.write("ran\n")


ENTRIES = [
    {"name": function.__name__, "use": f"support.tools:{function.__name__}"}
    for function in (add, nap, ask, whoami, announce, nested)
]
