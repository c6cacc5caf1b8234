"""What a command sees inside bubblewrap: system programs, Python, its thread's folders and the skills."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sika.config.middleware import SandboxSettings
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.sandbox.process import Launch, shell_arguments
from sika.workspace.sandbox.python import PythonEnvironment

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_FROM_ETC = (
    "alternatives",
    "fonts",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "ssl/certs",
    "ssl/openssl.cnf",
)
_FOR_NETWORK = ("resolv.conf", "hosts", "nsswitch.conf")
# Hiding one of these, because the server happens to run in it, would hide the system's programs.
_PROGRAM_FOLDERS = {Path(folder) for folder in (*_SYSTEM, "/usr/bin", "/usr/lib", "/usr/local")}
_USER = "1000"


class Bubblewrap:
    def __init__(self, settings: SandboxSettings, python: PythonEnvironment, private: Sequence[Path]) -> None:
        """`private` are files and folders to hide, should they lie inside something that is mounted."""
        self._settings = settings
        self._python = python
        self._private = private
        self._program = shutil.which("bwrap")

    def problem(self) -> str | None:
        """Why it cannot be used on this machine, if it cannot."""
        if self._program is None:
            return "bubblewrap is not installed"
        command = [self._program, *self._isolation(), *self._system(), "true"]
        trial = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, env={})
        return f"bubblewrap cannot run here ({trial.stderr.strip()})" if trial.returncode else None

    @contextmanager
    def launch(self, files: ThreadFiles, command: str) -> Iterator[Launch]:
        mounts = []
        for place, source in files.skills.pieces():
            mounts += ["--ro-bind-try", str(source), "/".join((paths.SKILLS, *place))]
        for folder in paths.THREAD_FOLDERS:
            mounts += [
                "--bind" if folder in paths.WRITABLE else "--ro-bind",
                str(files.host_folder(folder)),
                folder,
            ]
        options = [
            *self._isolation(),
            *self._system(),
            *mounts,
            "--chdir",
            paths.WORKSPACE,
            "--remount-ro",
            "/",
        ]
        # Passed in a file, since the command line can be read from inside, and it names host paths.
        with tempfile.TemporaryFile() as hidden:
            hidden.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            hidden.seek(0)
            arguments = [
                self._program or "",
                "--args",
                str(hidden.fileno()),
                *shell_arguments(command, self._settings),
            ]
            yield Launch(arguments, environment={}, pass_fds=(hidden.fileno(),))

    def _isolation(self) -> list[str]:
        options = [
            "--unshare-all",
            "--unshare-user",
            "--disable-userns",
            "--cap-drop",
            "ALL",
            "--die-with-parent",
        ]
        options += [
            "--uid",
            _USER,
            "--gid",
            _USER,
            "--hostname",
            "sandbox",
            "--proc",
            "/proc",
            "--dev",
            "/dev",
        ]
        for folder in ("/tmp", "/dev/shm"):
            options += ["--size", str(self._settings.max_tmp_bytes), "--tmpfs", folder]
        return [*options, "--remount-ro", "/dev", *(["--share-net"] if self._settings.allow_network else [])]

    def _system(self) -> list[str]:
        python = self._python
        etc = [*_FROM_ETC, *(_FOR_NETWORK if self._settings.allow_network else ())]
        mounts = {name: Path(name) for name in (*_SYSTEM, *(f"/etc/{name}" for name in etc))}
        # Python gets new places, so that a traceback names no host path.
        packages = {f"/opt/packages/{number}": folder for number, folder in enumerate(python.packages)}
        mounts |= packages | {f"/opt/python/{part}": python.prefix / part for part in ("bin", "lib", "lib64")}
        interpreter = f"/opt/python/bin/{python.interpreter.name}"

        options = []
        for target, source in mounts.items():
            options += ["--ro-bind-try", str(source), target, *self._hide(source.resolve(), target)]
        for name in ("python", "python3"):
            options += ["--symlink", interpreter, f"/opt/bin/{name}"]
        environment = {
            "PATH": "/opt/bin:/usr/local/bin:/usr/bin:/bin",
            "HOME": "/tmp",
            "LANG": "C.UTF-8",
            "PYTHONPATH": ":".join(packages),
            "PYTHONDONTWRITEBYTECODE": "1",
            "MPLBACKEND": "Agg",
            **({} if python.prefix == Path("/usr") else {"LD_LIBRARY_PATH": "/opt/python/lib"}),
            **self._settings.environment,
        }
        return options + [word for pair in environment.items() for word in ("--setenv", *pair)]

    def _hide(self, source: Path, target: str) -> list[str]:
        inside = {
            path for path in map(Path.resolve, self._private) if source in path.parents and path.exists()
        }
        inside -= _PROGRAM_FOLDERS
        options = []
        for path in sorted(path for path in inside if inside.isdisjoint(path.parents)):
            place = f"{target}/{path.relative_to(source)}"
            options += (
                ["--tmpfs", place, "--remount-ro", place]
                if path.is_dir()
                else ["--ro-bind", os.devnull, place]
            )
        return options
