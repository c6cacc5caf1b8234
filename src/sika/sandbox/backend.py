"""The protocol that every way of isolating a process follows."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sika.errors import SikaError
from sika.workspace import paths

HOME = "/mnt/home"
GUEST = "/opt/sandbox"
SHARED_DATA = "/opt/sandbox-data"

# Standard input is a pipe from the server. It closes even if the server is killed, and that ends the process
# group. Bubblewrap's --die-with-parent misses a kill in its first milliseconds, and the others have nothing.
_KILL_ON_EOF = 'exec "$@" < <(exec 2>/dev/null; cat; kill -9 0)'


class UnavailableBackendError(SikaError):
    """A back end cannot be used on this machine. The message is the reason, as a clause."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    is_writable: bool = False


@dataclass(frozen=True)
class ProcessSpec:
    """A process as it sees itself. It starts in the workspace."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    mounts: Sequence[Mount]
    has_network: bool


@dataclass(frozen=True)
class Launch:
    """The same process as the host starts it."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    cwd: Path = Path("/")
    pass_fds: tuple[int, ...] = ()
    root: str = ""  # the folder that holds the mounts, for a back end that cannot put them in their places


class Backend(Protocol):
    name: str

    def launch(self, spec: ProcessSpec) -> AbstractContextManager[Launch]:
        """Give the way to start a process, which is valid within the block. Entering and leaving block."""


def relocated(text: str, root: str) -> str:
    """Point the mounts' paths in a command or in code to where they lie under `root`."""
    for path in (paths.USER_DATA, paths.SKILLS, paths.PROJECT, HOME, GUEST):
        text = text.replace(path, root + path)
    return text


def tied_to_server(arguments: Sequence[str]) -> list[str]:
    """Wrap a command line so that its process ends when the server closes its standard input."""
    return ["bash", "--norc", "-c", _KILL_ON_EOF, "-", *arguments]
