"""The shell behind the `bash` tool, as one version of the config sets it up."""

import asyncio
import logging
from contextlib import ExitStack
from dataclasses import replace

from sika.config.imports import blame
from sika.config.locations import Locations
from sika.config.middleware import SandboxSettings
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.sandbox.bubblewrap import Bubblewrap
from sika.workspace.sandbox.host_shell import HostShell
from sika.workspace.sandbox.process import CommandResult, run_command
from sika.workspace.sandbox.python import describe_python
from sika.workspace.workspaces import hide_host_paths, own_folders

logger = logging.getLogger(__name__)


class Shell:
    """Runs commands in bubblewrap, or on the host if that is allowed. `problem` says why neither works."""

    def __init__(self, settings: SandboxSettings, locations: Locations) -> None:
        self.settings = settings
        self.slots = asyncio.Semaphore(settings.max_concurrent)
        with blame(("middleware", "sandbox", "python"), "cannot run this Python"):
            python = describe_python(settings.python)
        self._private = own_folders(locations)
        self._backend: Bubblewrap | HostShell = Bubblewrap(
            settings, python, [*self._private, *locations.watched_files()]
        )
        self.problem = self._backend.problem()
        if self.problem and settings.allow_host_bash:
            logger.warning(
                "%s, so `bash` runs on the host with no isolation (allow_host_bash).", self.problem
            )
            self._backend, self.problem = HostShell(settings), None
        elif self.problem:
            logger.warning(
                "The `bash` tool is withheld: %s. Install bubblewrap 0.8 or newer, or accept commands "
                "with no isolation by setting middleware.sandbox.allow_host_bash.",
                self.problem,
            )

    @property
    def kind(self) -> str:
        return "host" if isinstance(self._backend, HostShell) else "bubblewrap"

    async def run(self, files: ThreadFiles, command: str) -> CommandResult:
        cleanup = ExitStack()
        try:
            await asyncio.to_thread(files.create)
            launch = await asyncio.to_thread(cleanup.enter_context, self._backend.launch(files, command))
            result = await run_command(launch, [files.host_folder(f) for f in paths.WRITABLE], self.settings)
        finally:
            await asyncio.to_thread(cleanup.close)
        return replace(result, output=hide_host_paths(result.output, files, self._private, launch.aliases))
