"""The shell behind the `bash` tool, as one version of the config sets it up."""

import asyncio
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from sika.config.imports import as_setting_error
from sika.config.locations import Locations
from sika.config.middleware import SandboxSettings
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.sandbox.bubblewrap import Bubblewrap
from sika.workspace.sandbox.process import CommandResult, Launch, run_command, shell_arguments
from sika.workspace.sandbox.python import describe_python
from sika.workspace.workspaces import hide_host_paths, server_folders

logger = logging.getLogger(__name__)


class Shell:
    """Runs commands in bubblewrap, or on the host if that is allowed. `problem` says why neither works."""

    def __init__(self, settings: SandboxSettings, locations: Locations) -> None:
        self.settings = settings
        self.slots = asyncio.Semaphore(settings.max_concurrent)
        with as_setting_error(("middleware", "sandbox", "python"), "cannot run this Python"):
            python = describe_python(settings.python)
        self._private = server_folders(locations)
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


class HostShell:
    """The host's own shell, for operators who opt in where bubblewrap cannot run. It isolates nothing."""

    def __init__(self, settings: SandboxSettings) -> None:
        self._settings = settings

    @contextmanager
    def launch(self, files: ThreadFiles, command: str) -> Iterator[Launch]:
        """Yield the way to start `command`, with its /mnt paths rewritten to temporary links."""
        # The real folders may have spaces in their paths, so the command is given links to them.
        with tempfile.TemporaryDirectory(prefix="sika-") as mnt:
            mounts = files.skills.bind_mounts()
            skills = {"/".join((paths.SKILLS, *place)): source for place, source in mounts}
            for virtual, source in {paths.USER_DATA: files.user_data, **skills}.items():
                link = Path(mnt, virtual.removeprefix("/mnt/"))
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)
            for virtual in (paths.USER_DATA, paths.SKILLS):
                command = command.replace(virtual, mnt + virtual.removeprefix("/mnt"))
            python_folder = Path(self._settings.python or sys.executable).parent
            environment = {
                "PATH": f"{python_folder}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
                "HOME": mnt,
                "LANG": "C.UTF-8",
                "MPLBACKEND": "Agg",
                **self._settings.environment,
            }
            yield Launch(
                shell_arguments(command, self._settings),
                environment,
                cwd=files.host_folder(paths.WORKSPACE),
                aliases={mnt: "/mnt"},
            )
