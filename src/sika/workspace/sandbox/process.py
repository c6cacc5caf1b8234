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

_POLL_SECONDS = 0.05
_DISK_POLL_SECONDS = 0.25
_MARKER_VARIABLE = "SIKA_COMMAND"
# A killed server's end of the pipe closes, which ends the command's process group. Bubblewrap's
# --die-with-parent misses a kill in its first milliseconds, and the host shell has nothing of the kind.
_KILL_ON_EOF = '{ read -r; kill -9 0; } <&0 &>/dev/null & exec "$@" </dev/null'


@dataclass(frozen=True)
class Launch:
    """How to start a command's process."""

    arguments: Sequence[str]
    environment: Mapping[str, str]
    cwd: Path = Path("/")
    pass_fds: tuple[int, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)  # host paths, and what the output calls them


@dataclass(frozen=True)
class CommandResult:
    output: str
    exit_code: int
    stopped_because: str | None  # the limit that it exceeded


def shell_arguments(command: str, limits: SandboxSettings) -> list[str]:
    """Wrap `command` in a low priority, so the watchdog keeps up, and a file size limit for fast writers."""
    script = f'ulimit -c 0 -f {-(-limits.max_disk_bytes // 1024)}; exec nice -n 15 bash -c "$1"'
    return ["bash", "-c", script, "bash", command]


class _OutputBuffer(asyncio.SubprocessProtocol):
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
    """Checks a command's processes, memory and disk use against the limits. Every method blocks."""

    def __init__(self, folders: Sequence[Path], limits: SandboxSettings) -> None:
        self._folders = folders
        self._limits = limits
        self.marker = uuid.uuid4().hex
        self._started = time.time()
        self._disk_checked = time.monotonic()
        # A thread that is already over its limit must still be able to delete files.
        self._disk_allowed = max(limits.max_disk_bytes, self._disk_used())

    def check_limits(self, pid: int) -> str | None:
        limits, tree = self._limits, _process_tree(pid)
        if len(tree) > limits.max_processes:
            return f"it ran more than {limits.max_processes} processes"
        # The quick measure counts shared pages many times, so the exact one decides.
        if _memory(tree, exact=False) > limits.max_memory_bytes < _memory(tree, exact=True):
            return f"it used more than {limits.max_memory_bytes} bytes of memory"
        return self.check_disk() if time.monotonic() - self._disk_checked > _DISK_POLL_SECONDS else None

    def check_disk(self) -> str | None:
        used, self._disk_checked = self._disk_used(), time.monotonic()
        if used > self._disk_allowed:
            return f"the thread's files take more than {self._limits.max_disk_bytes} bytes; delete some"
        return None

    def kill_all(self, pid: int | None) -> None:
        """Kill the process tree, and whatever has the marker: a host shell's processes may leave the tree."""
        processes = _process_tree(pid) if pid else []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_recent = process.create_time() > self._started - 2
                if is_recent and process.environ().get(_MARKER_VARIABLE) == self.marker:
                    processes.append(process)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()

    def _disk_used(self) -> int:
        sizes = subprocess.run(["du", "-sk", *self._folders], capture_output=True, check=False).stdout
        return 1024 * sum(int(line.split()[0]) for line in sizes.splitlines() if line[:1].isdigit())


def _process_tree(pid: int) -> list[psutil.Process]:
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


async def run_command(launch: Launch, folders: Sequence[Path], limits: SandboxSettings) -> CommandResult:
    """Run a command, and leave none of its processes, whether it ends, exceeds a limit or is cancelled."""
    watchdog = await asyncio.to_thread(_Watchdog, folders, limits)
    child, output = await asyncio.get_running_loop().subprocess_exec(
        lambda: _OutputBuffer(limits.bash_output_max_chars),
        *("bash", "--norc", "-c", _KILL_ON_EOF, "-"),
        *launch.arguments,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**launch.environment, _MARKER_VARIABLE: watchdog.marker},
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
    reason = reason or await asyncio.to_thread(watchdog.check_disk)
    return CommandResult(output.text(), child.get_returncode() or 0, reason)


async def _watch(pid: int, output: _OutputBuffer, watchdog: _Watchdog, limits: SandboxSettings) -> str | None:
    """Wait for the command to exit, or return the reason to stop it."""
    deadline = time.monotonic() + limits.bash_command_timeout
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await output.exited.wait()
            return None
        if time.monotonic() > deadline:
            return f"it ran for longer than {limits.bash_command_timeout:g} seconds"
        if output.size > limits.max_output_bytes:
            return f"it printed more than {limits.max_output_bytes} bytes"
        if reason := await asyncio.to_thread(watchdog.check_limits, pid):
            return reason
