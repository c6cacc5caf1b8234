"""Acquires a sandbox for each command, and releases it when the command is over."""

from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from sika.agent.messages import with_instructions
from sika.agent.middleware.chain import (
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    ToolHandler,
    ToolResult,
)
from sika.agent.scope import run_options
from sika.workspace.sandbox.shell import Shell

_WITHHELD = """\
# Running code
You cannot run commands or code: this server has no working sandbox. If a task needs that, tell the user \
that their administrator has to install bubblewrap."""


class Sandbox(Middleware):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._instructions = _WITHHELD if shell.problem else _instructions(shell)

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        if any(self._shell.problem or getattr(tool, "name", None) == "bash" for tool in request.tools):
            request = with_instructions(request, self._instructions)
        return await handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        if request.tool_call["name"] != "bash" or request.tool is None:
            return await handler(request)
        async with self._shell.slots:
            result = await handler(request)
        if request.state.get("sandbox") or not isinstance(result, ToolMessage):
            return result
        sandbox_id = f"{self._shell.kind}:{run_options().get('thread_id')}"
        return Command(update={"messages": [result], "sandbox": {"sandbox_id": sandbox_id}})


def _instructions(shell: Shell) -> str:
    settings = shell.settings
    sentences = [
        "Each bash command starts afresh in the workspace. Only files in this conversation's folders last",
        "until the next one: variables, /tmp and background processes do not.",
        f"A command is stopped after {settings.bash_command_timeout:g} seconds.",
        "" if settings.python else "`python` has pandas, openpyxl and matplotlib.",
        "" if settings.allow_network or shell.kind == "host" else "There is no network to install from.",
        "Look at the first rows of a table before you load it: real files have titles above the header,",
        "other separators and other encodings.",
    ]
    return f"# Running code\n{' '.join(filter(None, sentences))}"
