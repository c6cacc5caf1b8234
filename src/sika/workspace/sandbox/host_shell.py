"""The host's own shell, for operators who opt in where bubblewrap cannot run. It isolates nothing."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sika.config.middleware import SandboxSettings
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.sandbox.process import Launch, shell_arguments


class HostShell:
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
