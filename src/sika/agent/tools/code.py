"""The `bash` and `python` tools."""

from collections.abc import Sequence
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from sika.agent.context import run_context, thread_files
from sika.agent.dependencies import AgentDependencies
from sika.agent.messages import Outcome
from sika.errors import InvalidInputError, SikaError
from sika.sandbox.process import Result
from sika.sandbox.sandbox import Sandbox

# Linux takes no longer argument than 128 KiB.
_MAX_COMMAND_BYTES = 100_000
_GONE = "variables and imports are gone, and files are kept"


class CodeTools:
    def __init__(self, sandbox: Sandbox, deps: AgentDependencies) -> None:
        self._sandbox = sandbox
        self._deps = deps

    async def bash(self, command: str, runtime: ToolRuntime[Any, Any], description: str = "") -> ToolMessage:
        """Run a bash command. `description` is a few words for the user."""
        if "\0" in command or len(command.encode()) > _MAX_COMMAND_BYTES:
            raise InvalidInputError("command", "too long, or not text; write it to a file and run that")
        result = await self._sandbox.run(thread_files(self._deps.workspaces), command)
        if result.stopped_because:
            raise SikaError(
                f"the command was stopped, because {result.stopped_because}.\n{result.output}".strip()
            )
        text = _with_status(result, f"[exit code {result.exit_code}]" if result.exit_code else "")
        return ToolMessage(
            text, tool_call_id=runtime.tool_call_id, name="bash", response_metadata=_outcome(result)
        )

    async def python(self, code: str, runtime: ToolRuntime[Any, Any], description: str = "") -> ToolMessage:
        """Run Python, also to calculate exactly. Variables last, and charts are saved."""
        messages = runtime.state["messages"]
        step = next(str(message.id) for message in reversed(messages) if isinstance(message, AIMessage))
        previous = _previous_step(messages)
        result, is_new = await self._deps.sandboxes.interpreters.run(
            self._sandbox,
            thread_files(self._deps.workspaces),
            run_context().namespace,
            code,
            step,
            follows=(step, previous or step),
        )
        if result.stopped_because:
            problem = f"the code was stopped, because {result.stopped_because}. All {_GONE}."
            raise SikaError(f"{problem}\n{result.output}".strip())
        ending = (
            "" if result.exit_code is None else f"[Python ended with exit code {result.exit_code}: {_GONE}.]"
        )
        beginning = f"[This ran in a new interpreter: earlier {_GONE}.]\n" if is_new and previous else ""
        text = beginning + _with_status(result, ending)
        return ToolMessage(
            text,
            tool_call_id=runtime.tool_call_id,
            name="python",
            artifact={"step": step},
            response_metadata=_outcome(result),
        )


def _outcome(result: Result) -> dict[str, Outcome]:
    """Marks code that failed for the user. To the model it is a result like any other."""
    return {"outcome": "failed"} if result.exit_code or result.has_raised else {}


def _with_status(result: Result, status: str) -> str:
    return "\n".join([result.output.rstrip("\n"), status]).strip("\n") or "(no output)"


def _previous_step(messages: Sequence[AnyMessage]) -> str | None:
    """Finds the id of the last reply whose code has run in this branch of the conversation."""
    for message in reversed(messages):
        if (
            isinstance(message, ToolMessage)
            and message.name == "python"
            and isinstance(message.artifact, dict)
        ):
            return str(message.artifact.get("step"))
    return None
