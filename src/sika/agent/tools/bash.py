"""The `bash` tool."""

from sika.agent.context import thread_files
from sika.errors import InvalidInputError, SikaError
from sika.workspace.sandbox.shell import Shell
from sika.workspace.workspaces import Workspaces

# Linux takes no longer argument than 128 KiB.
_MAX_COMMAND_BYTES = 100_000


class Bash:
    def __init__(self, shell: Shell, workspaces: Workspaces) -> None:
        self._shell = shell
        self._workspaces = workspaces

    async def bash(self, command: str, description: str = "") -> str:
        """Run a bash command, also to calculate exactly. `description` is a few words for the user."""
        if "\0" in command or len(command.encode()) > _MAX_COMMAND_BYTES:
            raise InvalidInputError("command", "too long, or not text; write it to a file and run that")
        finished = await self._shell.run(thread_files(self._workspaces), command)
        if finished.stopped_because:
            raise SikaError(
                f"the command was stopped, because {finished.stopped_because}.\n{finished.output}".strip()
            )
        status = f"\n[exit code {finished.exit_code}]" if finished.exit_code else ""
        return (finished.output.rstrip("\n") + status).lstrip("\n") or "(no output)"
