"""Tools and middleware that the tests plug in through config.yaml."""

import asyncio
import select
import time
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypedDict

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, SystemMessage
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from sika.errors import OutageError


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


def block(log: str, seconds: float = 0, gate: str = "") -> str:
    """Add a line to the file `log` before and after waiting in a thread."""
    _add_line(log)
    asyncio.run(_pass(gate))
    time.sleep(seconds)
    _add_line(log)
    return "rested"


async def hog(seconds: float, log: str, gate: str) -> str:
    """Keep the event loop from doing anything else."""
    await asyncio.to_thread(_add_line, log)
    await _pass(gate)
    select.select([], [], [], seconds)
    return "rested"


def misbehave(how: str) -> str:
    """Fail, or give an awkward result."""
    if how == "outage":
        raise OutageError("PostgreSQL is away.")
    if how == "exit":
        raise SystemExit(3)
    if how == "raise":
        raise RuntimeError(f"broke in {Path.cwd()}/secret.py")
    return {"surrogate": "caf\udce9", "huge": "".join(f"line {n}\n" for n in range(20_000)), "empty": ""}[how]


async def ask(question: str, gate: str = "") -> str:
    """Ask the user."""
    answer = interrupt(question)
    await _pass(gate)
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


class _Counted(AgentState):
    model_calls: int


class Counter(AgentMiddleware):
    state_schema = _Counted

    def before_model(self, state, runtime):
        return {"model_calls": state.get("model_calls", 0) + 1}

    async def aafter_agent(self, state, runtime):
        return {"messages": [AIMessage(f"That took {state['model_calls']} calls.")]}


async def _pass(gate):
    """A gate is a file, which the test creates to let the tool go on."""
    while gate and not await asyncio.to_thread(Path(gate).exists):
        await asyncio.sleep(0.02)


def _add_line(path):
    """A new file appears with its line in it, since tests kill the server as soon as they see the file."""
    with NamedTemporaryFile("w", buffering=1, dir=Path(path).parent) as first:
        first.write("ran\n")
        try:
            Path(path).hardlink_to(first.name)
        except FileExistsError:
            with Path(path).open("a") as log:
                log.write("ran\n")


FUNCTIONS = (add, nap, block, hog, misbehave, ask, whoami, announce, nested)
ENTRIES = [{"name": function.__name__, "use": f"support.tools:{function.__name__}"} for function in FUNCTIONS]
