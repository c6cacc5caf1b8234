"""Tells the model what its sandbox holds, and has its commands and code wait for their turn."""

import asyncio
from collections.abc import Collection
from weakref import WeakValueDictionary

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from sika.agent.context import run_context
from sika.agent.middleware.base import ContextSource, Middleware, ToolHandler, ToolResult
from sika.concurrency import FairSlots
from sika.sandbox.sandbox import Sandbox

_WITHHELD = """\
# Running code
You cannot run commands or code: this server has no working sandbox. If a task needs that, tell the user \
that their administrator has to set one up, and that `sika doctor` says how."""


class PythonInOrder(Middleware):
    """A step's calls start together, but its pieces of Python build on each other.

    It has to come before any middleware that waits, since calls may overtake each other there.
    """

    def __init__(self) -> None:
        self._turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool_call["name"] != "python":
            return await handler(request)
        run = run_context()
        async with self._turns.setdefault((run.thread_id, run.namespace), asyncio.Lock()):
            return await handler(request)


class RunningCode(ContextSource):
    def __init__(self, sandbox: Sandbox, slots: FairSlots, tools: Collection[str]) -> None:
        """`tools` are the names of those that use the sandbox."""
        self._sandbox = sandbox
        self._slots = slots
        self._tools = frozenset(tools)
        self._instructions = _WITHHELD if sandbox.problem else _instructions(sandbox)

    def instructions(self, tools: Collection[str]) -> str | None:
        is_relevant = not self._tools.isdisjoint(tools) or (tools and self._sandbox.problem)
        return self._instructions if is_relevant else None

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool_call["name"] not in self._tools or request.tool is None:
            return await handler(request)
        run = run_context()
        async with self._slots.slot(run.actor_id):
            result = await handler(request)
        if request.state.get("sandbox") or not isinstance(result, ToolMessage):
            return result
        sandbox_id = f"{self._sandbox.kind}:{run.thread_id}"
        return Command(update={"messages": [result], "sandbox": {"sandbox_id": sandbox_id}})


def _instructions(sandbox: Sandbox) -> str:
    settings, inventory = sandbox.settings, sandbox.inventory
    sentences = [
        f"Each call has {settings.bash_command_timeout:g} seconds, and bash starts afresh in the workspace.",
        f"Python has {', '.join(inventory.libraries)}." if inventory.libraries else "",
        "" if inventory.modules else "There is no Python.",
        "LibreOffice is installed." if inventory.has_office else "",
        "In the files that you write, use relative paths." if sandbox.kind == "host" else "",
    ]
    if not inventory.hosts:
        sentences.append("There is no network.")
    elif not sandbox.has_open_network:
        sentences.append(f"The network reaches only {', '.join(settings.allowed_hosts)}.")
    sentences.append("Look at a table's first rows before you load it.")
    return f"# Running code\n{' '.join(filter(None, sentences))}"
