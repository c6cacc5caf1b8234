"""The container back end, which drives Docker or Podman through their common command line."""

import csv
import io
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sika.config.middleware import SandboxSettings
from sika.sandbox.backend import Launch, Mount, ProcessSpec, UnavailableBackendError, tied_to_server
from sika.workspace import paths

# The engine counts OS threads, of which a numerical library starts one for each core.
_OS_THREADS_PER_PROCESS = 8


class Container:
    """Starts a new container for each process. The engine enforces the limits on memory and processes."""

    name = "container"

    def __init__(self, settings: SandboxSettings) -> None:
        self._settings = settings
        self._engine = shutil.which(settings.container_engine)

    @contextmanager
    def launch(self, spec: ProcessSpec) -> Iterator[Launch]:
        if self._engine is None:
            raise UnavailableBackendError(f"{self._settings.container_engine} is not installed")
        name, variables = f"sika-{uuid.uuid4().hex}", {**spec.environment, **self._settings.environment}
        options = ["--name", name, "--rm", "--interactive", "--init", "--pull", "never", "--no-healthcheck"]
        options += ["--log-driver", "none", "--workdir", paths.WORKSPACE, *self._isolation_options(spec)]
        for mount in spec.mounts:
            options += ["--mount", _as_option(mount)] if mount.source.exists() else []
        options += [word for pair in variables.items() for word in ("--env", "=".join(pair))]
        program, *arguments = tied_to_server(spec.arguments)
        options += ["--entrypoint", program, self._settings.container_image, *arguments]
        try:
            # The server's environment is for the engine's client alone, which finds the engine by it.
            yield Launch([self._engine, "run", *options], environment=os.environ)
        finally:
            # Killing the client does not end its container.
            with suppress(subprocess.TimeoutExpired):
                subprocess.run([self._engine, "rm", "--force", name], capture_output=True, timeout=30)

    def _isolation_options(self, spec: ProcessSpec) -> list[str]:
        limits = self._settings
        options = ["--read-only", "--cap-drop", "ALL", "--security-opt", "no-new-privileges"]
        # As the server's own user, so that the server can read and delete the files that it makes.
        options += ["--user", f"{os.getuid()}:{os.getgid()}"]
        if Path(limits.container_engine).name == "podman" and os.getuid():
            options += ["--userns", "keep-id"]
        options += ["--memory", str(limits.max_memory_bytes), "--memory-swap", str(limits.max_memory_bytes)]
        options += ["--pids-limit", str(limits.max_processes * _OS_THREADS_PER_PROCESS)]
        options += [
            "--tmpfs",
            f"/tmp:exec,size={limits.max_tmp_bytes}",
            "--shm-size",
            str(limits.max_tmp_bytes),
        ]
        return options if spec.has_network else [*options, "--network", "none"]


def _as_option(mount: Mount) -> str:
    """Write a mount as the line of CSV that the engine reads, so that a comma in a path stays in the path."""
    fields = ["type=bind", f"source={mount.source.absolute()}", f"target={mount.target}"]
    csv.writer(line := io.StringIO()).writerow(fields if mount.is_writable else [*fields, "readonly"])
    return line.getvalue().removesuffix("\r\n")
