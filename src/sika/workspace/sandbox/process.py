"""Runs one command to its end, within limits that hold for its whole process tree."""

import asyncio
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from sika.config.middleware import SandboxSettings

_LOOK_SECONDS = 0.05
_DISK_SECONDS = 0.25
_MARK = "SIKA_COMMAND"
# A killed server's end of the pipe closes, which ends the command's process group. Bubblewrap's
# --die-with-parent misses a kill in its first milliseconds, and the host shell has nothing of the kind.
_TIED_TO_STDIN = (
    "bash",
    "--norc",
    "-c",
    '{ read -r; kill -9 0; } <&0 &>/dev/null & exec "$@" </dev/null',
    "-",
)


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    environment: Mapping[str, str]
    cwd: Path = Path("/")
    pass_fds: tuple[int, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finished:
    output: str
    exit_code: int
    stopped_because: str | None


def shell_arguments(command: str, limits: SandboxSettings) -> list[str]:
    """Low priority keeps the watchdog ahead of the command. The file size limit stops one fast writer."""
    script = f'ulimit -c 0 -f {-(-limits.max_disk_bytes // 1024)}; exec nice -n 15 bash -c "$1"'
    return ["bash", "-c", script, "bash", command]


class _Output(asyncio.SubprocessProtocol):
    """Keeps the start and the end of what is printed."""

    def __init__(self, keep: int) -> None:
        self._half = keep // 2
        self._head, self._tail = bytearray(), bytearray()
        self.size = 0
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self.size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._tail) - self._half)]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.closed.set()

    def process_exited(self) -> None:
        self.exited.set()

    def text(self) -> str:
        skipped = self.size - len(self._head) - len(self._tail)
        gap = f"\n[{skipped} bytes of output left out]\n".encode() if skipped else b""
        return (self._head + gap + self._tail).decode(errors="replace")


class _Watchdog:
    """Every method blocks."""

    def __init__(self, folders: Sequence[Path], limits: SandboxSettings) -> None:
        self._folders = folders
        self._limits = limits
        self.mark = uuid.uuid4().hex
        self._started = time.time()
        self._disk_checked = time.monotonic()
        # A thread that is already over its limit must still be able to delete files.
        self._disk_allowed = max(limits.max_disk_bytes, self._disk_used())

    def breach(self, pid: int) -> str | None:
        limits, tree = self._limits, _tree(pid)
        if len(tree) > limits.max_processes:
            return f"it ran more than {limits.max_processes} processes"
        # The quick measure counts shared pages many times, so the exact one decides.
        if _memory(tree, exact=False) > limits.max_memory_bytes < _memory(tree, exact=True):
            return f"it used more than {limits.max_memory_bytes} bytes of memory"
        return self.disk_breach() if time.monotonic() - self._disk_checked > _DISK_SECONDS else None

    def disk_breach(self) -> str | None:
        used, self._disk_checked = self._disk_used(), time.monotonic()
        if used > self._disk_allowed:
            return f"the thread's files take more than {self._limits.max_disk_bytes} bytes; delete some"
        return None

    def kill_all(self, pid: int | None) -> None:
        """A host shell's processes may have left its tree, so they are also found by their mark."""
        doomed = _tree(pid) if pid else []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.create_time() > self._started - 2 and process.environ().get(_MARK) == self.mark:
                    doomed.append(process)
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()

    def _disk_used(self) -> int:
        sizes = subprocess.run(["du", "-sk", *self._folders], capture_output=True, check=False).stdout
        return 1024 * sum(int(line.split()[0]) for line in sizes.splitlines() if line[:1].isdigit())


def _tree(pid: int) -> list[psutil.Process]:
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.Error:
        return []


def _memory(tree: Sequence[psutil.Process], *, exact: bool) -> int:
    total = 0
    for process in tree:
        with suppress(psutil.Error):
            size = process.memory_info().rss
            with suppress(psutil.AccessDenied):
                size = getattr(process.memory_full_info(), "pss", size) if exact else size
            total += size
    return total


async def run_to_end(launch: Launch, folders: Sequence[Path], limits: SandboxSettings) -> Finished:
    """Whether it ends, breaks a limit or is cancelled, no process of the command is left."""
    watchdog = await asyncio.to_thread(_Watchdog, folders, limits)
    child, output = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Output(limits.bash_output_max_chars),
        *_TIED_TO_STDIN,
        *launch.arguments,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**launch.environment, _MARK: watchdog.mark},
        cwd=launch.cwd,
        pass_fds=launch.pass_fds,
        start_new_session=True,
    )
    try:
        reason = await _watch(child.get_pid(), output, watchdog, limits)
    finally:
        try:
            await asyncio.to_thread(watchdog.kill_all, None if output.exited.is_set() else child.get_pid())
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await output.exited.wait()
                    await output.closed.wait()
        finally:
            child.close()
    reason = reason or await asyncio.to_thread(watchdog.disk_breach)
    return Finished(output.text(), child.get_returncode() or 0, reason)


async def _watch(pid: int, output: _Output, watchdog: _Watchdog, limits: SandboxSettings) -> str | None:
    deadline = time.monotonic() + limits.bash_command_timeout
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_SECONDS):
                await output.exited.wait()
            return None
        if time.monotonic() > deadline:
            return f"it ran for longer than {limits.bash_command_timeout:g} seconds"
        if output.size > limits.max_output_bytes:
            return f"it printed more than {limits.max_output_bytes} bytes"
        if reason := await asyncio.to_thread(watchdog.breach, pid):
            return reason
