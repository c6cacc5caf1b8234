"""A sandboxed process, kept within limits that hold for its whole tree."""

import asyncio
import re
import subprocess
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Self, cast

from sika.config.middleware import SandboxSettings
from sika.sandbox.backend import Launch, relocated, tied_to_server
from sika.sandbox.watchdog import Watchdog

# Waking the event loop for each check would cost more than the check. Threads are made only as needed.
_WATCHERS = ThreadPoolExecutor(1024, "sika-watchdog")


@dataclass(frozen=True)
class Result:
    output: str
    exit_code: int | None  # None if the process lives on
    stopped_because: str | None  # the limit that it exceeded
    has_raised: bool = False  # whether an interpreter's code ended with an exception


class _Output(asyncio.SubprocessProtocol):
    """Keeps the start and the end of what is printed, and notices an interpreter's end mark in it."""

    def __init__(self, limits: SandboxSettings) -> None:
        self._half, self._limit = limits.bash_output_max_chars // 2, limits.max_output_bytes
        self._head, self._tail, self._unsure = bytearray(), bytearray(), b""
        self.end_mark = uuid.uuid4().hex.encode()
        self.size, self.has_raised = 0, False
        self.done, self.exited, self.closed = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        data = self._unsure + data
        if mark := re.search(self.end_mark + b"([01])", data):
            data, self.has_raised = data[: mark.start()] + data[mark.end() :], mark[1] == b"1"
        # The last bytes may be the start of a mark.
        self._keep(data[: -len(self.end_mark)])
        self._unsure = data[-len(self.end_mark) :]
        if mark or self.size > self._limit:
            self.done.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.closed.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.done.set()

    def take(self) -> str:
        """Return what was printed since the last call."""
        self._keep(self._unsure)
        skipped = self.size - len(self._head) - len(self._tail)
        gap = f"\n[{skipped} bytes of output left out]\n".encode() if skipped else b""
        text = (self._head + gap + self._tail).decode(errors="replace")
        self._head, self._tail, self._unsure, self.size = bytearray(), bytearray(), b"", 0
        return text

    def _keep(self, data: bytes) -> None:
        self.size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._tail) - self._half)]


@dataclass(frozen=True)
class Process:
    _child: asyncio.SubprocessTransport
    _output: _Output
    _watchdog: Watchdog
    _limits: SandboxSettings
    _root: str
    _hide_paths: Callable[[str], str]
    _killed: asyncio.Event = field(default_factory=asyncio.Event)

    @classmethod
    @asynccontextmanager
    async def start(
        cls,
        launch: Launch,
        folders: Sequence[Path],
        limits: SandboxSettings,
        hide_paths: Callable[[str], str],
    ) -> AsyncIterator[Self]:
        """Start a process that may write in `folders`. Nothing of its tree outlasts the block."""
        watchdog = await asyncio.to_thread(Watchdog, folders, limits)
        child, output = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Output(limits),
            *tied_to_server(launch.arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**launch.environment, **watchdog.marker},
            cwd=launch.cwd,
            pass_fds=launch.pass_fds,
            start_new_session=True,
        )
        process = cls(child, output, watchdog, limits, launch.root, hide_paths)
        try:
            yield process
        finally:
            await process._kill()

    @property
    def memory(self) -> int:
        """The bytes that the tree used at the last check."""
        return self._watchdog.memory

    @property
    def has_exited(self) -> bool:
        return self._output.exited.is_set()

    async def ask(self, code: str) -> Result:
        """Send an interpreter some code, and wait until it prints the end mark that was sent along."""
        request = relocated(code, self._root).encode(errors="replace")
        if not self.has_exited:
            self._output.done.clear()
            stdin = cast(asyncio.WriteTransport, self._child.get_pipe_transport(0))
            stdin.write(b"%s %d\n%s" % (self._output.end_mark, len(request), request))
        return await self.wait()

    async def wait(self) -> Result:
        """Wait until the process is done, and kill it if it breaks a limit."""
        reason = await self._watch() or await self.check()
        if reason or self.has_exited:
            await self._kill()
        if not reason and (reason := await asyncio.to_thread(self._watchdog.check_disk)):
            await self._kill()
        exit_code = (self._child.get_returncode() or 0) if reason or self.has_exited else None
        return Result(
            self._hide_paths(self._output.take()),
            exit_code,
            reason,
            exit_code is None and self._output.has_raised,
        )

    async def check(self) -> str | None:
        """Return the limit that the process has broken by now, as a clause."""
        if self._output.size > self._limits.max_output_bytes:
            return f"it printed more than {self._limits.max_output_bytes} bytes"
        return (
            None if self.has_exited else await asyncio.to_thread(self._watchdog.check, self._child.get_pid())
        )

    async def _watch(self) -> str | None:
        """Wait until the process is done or prints too much, or return another reason to stop it."""
        stop, seconds = SimpleQueue[None](), self._limits.bash_command_timeout
        watching = asyncio.wrap_future(_WATCHERS.submit(self._watchdog.watch, self._child.get_pid(), stop))
        watching.add_done_callback(lambda _: self._output.done.set())
        try:
            await asyncio.wait_for(self._output.done.wait(), seconds)
        except TimeoutError:
            return f"it ran for longer than {seconds:g} seconds"
        finally:
            stop.put(None)
        return await watching

    async def _kill(self) -> None:
        if self._killed.is_set():
            return
        self._killed.set()
        try:
            await asyncio.to_thread(
                self._watchdog.kill_all, None if self.has_exited else self._child.get_pid()
            )
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._output.exited.wait()
                    await self._output.closed.wait()
        finally:
            self._child.close()
