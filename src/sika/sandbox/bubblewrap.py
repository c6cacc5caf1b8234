"""The bubblewrap back end. A process sees its mounts, the system's programs and one Python."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sika.config.middleware import SandboxSettings
from sika.sandbox.backend import Launch, ProcessSpec, UnavailableBackendError
from sika.sandbox.python import PythonEnvironment
from sika.workspace import paths

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_ETC = (
    "alternatives", "fonts", "ld.so.cache", "libreoffice", "localtime", "mime.types",
    "ssl/certs", "ssl/openssl.cnf",
)  # fmt: skip
_ETC_FOR_NETWORK = ("resolv.conf", "hosts", "nsswitch.conf")
# Hiding one of these, because the server happens to run in it, would hide the system's programs.
_PROGRAM_FOLDERS = {Path(folder) for folder in (*_SYSTEM, "/usr/bin", "/usr/lib", "/usr/local")}
_USER_ID = "1000"


class Bubblewrap:
    """Isolates commands with `bwrap`, hiding the `private` paths that lie inside something mounted."""

    name = "bubblewrap"

    def __init__(self, settings: SandboxSettings, python: PythonEnvironment, private: Sequence[Path]) -> None:
        self._settings = settings
        self._python = python
        self._private = private
        self._program = shutil.which("bwrap")

    @contextmanager
    def launch(self, spec: ProcessSpec) -> Iterator[Launch]:
        if self._program is None:
            raise UnavailableBackendError("bubblewrap is not installed")
        options = [*self._isolation_options(spec), *self._system_options(spec)]
        for mount in spec.mounts:
            options += ["--bind" if mount.is_writable else "--ro-bind-try", str(mount.source), mount.target]
        options += ["--chdir", paths.WORKSPACE, "--remount-ro", "/"]
        # Passed in a file, since the command line can be read from inside, and it names host paths.
        with tempfile.TemporaryFile() as file:
            file.write(b"".join(os.fsencode(option) + b"\0" for option in options))
            file.seek(0)
            arguments = [self._program, "--args", str(file.fileno()), *spec.arguments]
            yield Launch(arguments, environment={}, pass_fds=(file.fileno(),))

    def _isolation_options(self, spec: ProcessSpec) -> list[str]:
        options = ["--unshare-all", "--unshare-user", "--disable-userns"]
        options += ["--cap-drop", "ALL", "--die-with-parent"]
        options += ["--uid", _USER_ID, "--gid", _USER_ID, "--hostname", "sandbox"]
        options += ["--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", "/dev/shm"):
            options += ["--size", str(self._settings.max_tmp_bytes), "--tmpfs", folder]
        return [*options, "--remount-ro", "/dev", *(["--share-net"] if spec.has_network else [])]

    def _system_options(self, spec: ProcessSpec) -> list[str]:
        python = self._python
        etc = [*_ETC, *(_ETC_FOR_NETWORK if spec.has_network else ())]
        mounts = {name: Path(name) for name in (*_SYSTEM, *(f"/etc/{name}" for name in etc))}
        # Python gets new places, so that a traceback names no host path.
        packages = {f"/opt/packages/{number}": folder for number, folder in enumerate(python.packages)}
        mounts |= packages | {f"/opt/python/{part}": python.prefix / part for part in ("bin", "lib", "lib64")}
        # Inside the prefix, since a virtual environment looks for the standard library above this folder.
        interpreter, programs = f"/opt/python/bin/{python.interpreter.name}", "/opt/python/links"

        options = []
        for target, source in mounts.items():
            options += ["--ro-bind-try", str(source), target, *self._hiding_options(source.resolve(), target)]
        for name in ("python", "python3"):
            options += ["--symlink", interpreter, f"{programs}/{name}"]
        environment = {
            "PATH": f"{programs}:/usr/local/bin:/usr/bin:/bin",
            "PYTHONPATH": ":".join(packages),
            "PYTHONDONTWRITEBYTECODE": "1",
            **({} if python.prefix == Path("/usr") else {"LD_LIBRARY_PATH": "/opt/python/lib"}),
            **spec.environment,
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
