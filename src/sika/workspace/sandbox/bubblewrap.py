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
_ETC = ("alternatives", "fonts", "ld.so.cache", "localtime", "mime.types", "ssl/certs", "ssl/openssl.cnf")
_ETC_FOR_NETWORK = ("resolv.conf", "hosts", "nsswitch.conf")
# Hiding one of these, because the server happens to run in it, would hide the system's programs.
_PROGRAM_FOLDERS = {Path(folder) for folder in (*_SYSTEM, "/usr/bin", "/usr/lib", "/usr/local")}
_USER_ID = "1000"


class Bubblewrap:
    """Isolates commands with `bwrap`, hiding the `private` paths that lie inside something mounted."""

    def __init__(self, settings: SandboxSettings, python: PythonEnvironment, private: Sequence[Path]) -> None:
        self._settings = settings
        self._python = python
        self._private = private
        self._program = shutil.which("bwrap")

    def problem(self) -> str | None:
        """Try bubblewrap, and return the reason if it cannot be used on this machine."""
        if self._program is None:
            return "bubblewrap is not installed"
        command = [self._program, *self._isolation_options(), *self._system_options(), "true"]
        probe = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, env={})
        return f"bubblewrap cannot run here ({probe.stderr.strip()})" if probe.returncode else None

    @contextmanager
    def launch(self, files: ThreadFiles, command: str) -> Iterator[Launch]:
        """Yield the way to start `command` in the sandbox, which is valid within the block."""
        options = [*self._isolation_options(), *self._system_options()]
        for place, source in files.skills.bind_mounts():
            options += ["--ro-bind-try", str(source), "/".join((paths.SKILLS, *place))]
        for folder in paths.THREAD_FOLDERS:
            bind = "--bind" if folder in paths.WRITABLE else "--ro-bind"
            options += [bind, str(files.host_folder(folder)), folder]
        options += ["--chdir", paths.WORKSPACE, "--remount-ro", "/"]
        # Passed in a file, since the command line can be read from inside, and it names host paths.
        with tempfile.TemporaryFile() as options_file:
            options_file.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            options_file.seek(0)
            bwrap = [self._program or "", "--args", str(options_file.fileno())]
            shell = shell_arguments(command, self._settings)
            yield Launch([*bwrap, *shell], environment={}, pass_fds=(options_file.fileno(),))

    def _isolation_options(self) -> list[str]:
        options = ["--unshare-all", "--unshare-user", "--disable-userns"]
        options += ["--cap-drop", "ALL", "--die-with-parent"]
        options += ["--uid", _USER_ID, "--gid", _USER_ID, "--hostname", "sandbox"]
        options += ["--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/dev/shm"):
            options += ["--size", str(self._settings.max_tmp_bytes), "--tmpfs", folder]
        return [*options, "--remount-ro", "/dev", *(["--share-net"] if self._settings.allow_network else [])]

    def _system_options(self) -> list[str]:
        python = self._python
        etc = [*_ETC, *(_ETC_FOR_NETWORK if self._settings.allow_network else ())]
        mounts = {name: Path(name) for name in (*_SYSTEM, *(f"/etc/{name}" for name in etc))}
        # Python gets new places, so that a traceback names no host path.
        packages = {f"/opt/packages/{number}": folder for number, folder in enumerate(python.packages)}
        mounts |= packages | {f"/opt/python/{part}": python.prefix / part for part in ("bin", "lib", "lib64")}
        interpreter = f"/opt/python/bin/{python.interpreter.name}"

        options = []
        for target, source in mounts.items():
            options += ["--ro-bind-try", str(source), target, *self._hiding_options(source.resolve(), target)]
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

    def _hiding_options(self, source: Path, target: str) -> list[str]:
        inside = {
            path for path in map(Path.resolve, self._private) if source in path.parents and path.exists()
        }
        inside -= _PROGRAM_FOLDERS
        options = []
        for path in sorted(path for path in inside if inside.isdisjoint(path.parents)):
            place = f"{target}/{path.relative_to(source)}"
            if path.is_dir():
                options += ["--tmpfs", place, "--remount-ro", place]
            else:
                options += ["--ro-bind", os.devnull, place]
        return options
