"""The host back end, for operators who opt in. It isolates nothing."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sika.config.middleware import SandboxSettings
from sika.sandbox.backend import HOME, Launch, ProcessSpec, relocated
from sika.workspace import paths


class HostShell:
    """Stands links in for the mounts. The real folders could not be named, since they may have spaces."""

    name = "host"

    def __init__(self, settings: SandboxSettings) -> None:
        self._settings = settings

    @contextmanager
    def launch(self, spec: ProcessSpec) -> Iterator[Launch]:
        with tempfile.TemporaryDirectory(prefix="sika-") as root:
            for mount in spec.mounts:
                link = Path(root + mount.target)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(mount.source)
            python_folder = Path(self._settings.python or sys.executable).parent
            environment = {
                "PATH": f"{python_folder}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
                # Otherwise pip would install into Sika's own environment, and remove older versions from it.
                "PIP_PREFIX": f"{root}{HOME}/.local",
                "PIP_IGNORE_INSTALLED": "1",
                **{name: relocated(value, root) for name, value in spec.environment.items()},
                **self._settings.environment,
            }
            arguments = [relocated(argument, root) for argument in spec.arguments]
            yield Launch(arguments, environment, cwd=Path(root + paths.WORKSPACE), root=root)
