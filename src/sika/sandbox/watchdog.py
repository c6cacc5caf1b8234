"""Checks a process tree's size, memory and disk use against the limits. Everything here blocks."""

import shutil
import subprocess
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import psutil

from sika.config.middleware import SandboxSettings

_MARKER_VARIABLE = "SIKA_COMMAND"
_ACTIVE_POLL_SECONDS = 0.05
_ASLEEP_POLL_SECONDS = 0.2
_FULL_CHECK_SECONDS = 5
_MIN_DISK_CHECK_SECONDS = 0.25
_MAX_DISK_CHECK_SECONDS = 5


class Watchdog:
    """Finding a tree's processes and adding up its files are slow, so each is done only for a reason.

    Processes that have not run since the last check cannot have grown or forked. Files cannot have passed
    their limit unless the whole disk has filled by that much.
    """

    def __init__(self, folders: Sequence[Path], limits: SandboxSettings) -> None:
        self._folders = folders
        self._limits = limits
        self.marker = {_MARKER_VARIABLE: uuid.uuid4().hex}  # for the process's environment
        self._is_active = True  # whether any process ran between the last two checks
        self.memory = 0
        self._started = time.time()
        self._tree: list[psutil.Process] = []
        self._activity: list[object] | None = None
        self._tree_checked = self._disk_checked = time.monotonic()
        self._disk_free = self._free_space()
        used = self._disk_used()
        # A thread that is already over its limit must still be able to delete files.
        self._disk_allowed = max(limits.max_disk_bytes, used)
        self._disk_room = self._disk_allowed - used

    def watch(self, pid: int, stop: SimpleQueue[None]) -> str | None:
        """Check again and again, until a limit is broken or something is put into `stop`."""
        while True:
            with suppress(Empty):
                return stop.get(timeout=_ACTIVE_POLL_SECONDS if self._is_active else _ASLEEP_POLL_SECONDS)
            if reason := self.check(pid):
                return reason

    def check(self, pid: int) -> str | None:
        """Return the limit that is broken, as a clause."""
        activity = _activity(self._tree)
        self._is_active, self._activity = activity != self._activity, activity
        is_due = self._is_active or time.monotonic() - self._tree_checked > _FULL_CHECK_SECONDS
        if is_due and (reason := self._check_tree(pid)):
            return reason
        return self.check_disk() if time.monotonic() - self._disk_checked > _MIN_DISK_CHECK_SECONDS else None

    def check_disk(self) -> str | None:
        before, self._disk_free = self._disk_free, self._free_space()
        self._disk_room -= max(0, before - self._disk_free)
        # Some file systems report their free space late, or not at all.
        is_overdue = self._is_active and time.monotonic() - self._disk_checked > _MAX_DISK_CHECK_SECONDS
        if self._disk_room >= 0 and not is_overdue:
            return None
        self._disk_room, self._disk_checked = self._disk_allowed - self._disk_used(), time.monotonic()
        if self._disk_room < 0:
            return f"the thread's files take more than {self._limits.max_disk_bytes} bytes; delete some"
        return None

    def kill_all(self, pid: int | None) -> None:
        """Kill the process tree, and whatever has the marker: a host shell's processes may leave the tree."""
        processes = _process_tree(pid) if pid else []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_recent = process.create_time() > self._started - 2
                if is_recent and self.marker.items() <= process.environ().items():
                    processes.append(process)
        for process in processes:
            with suppress(psutil.Error):
                process.kill()

    def _check_tree(self, pid: int) -> str | None:
        limits, tree = self._limits, _process_tree(pid)
        self._tree, self._tree_checked = tree, time.monotonic()
        if len(tree) > limits.max_processes:
            return f"it ran more than {limits.max_processes} processes"
        self.memory = _memory(tree, exact=False)
        # The quick measure counts shared pages many times, so the exact one decides.
        if self.memory > limits.max_memory_bytes < _memory(tree, exact=True):
            return f"it used more than {limits.max_memory_bytes} bytes of memory"
        return None

    def _free_space(self) -> int:
        with suppress(OSError):  # The thread may have been deleted.
            return shutil.disk_usage(self._folders[0]).free
        return 0

    def _disk_used(self) -> int:
        sizes = subprocess.run(["du", "-sk", *self._folders], capture_output=True, check=False).stdout
        return 1024 * sum(int(line.split()[0]) for line in sizes.splitlines() if line[:1].isdigit())


def _activity(tree: Sequence[psutil.Process]) -> list[object]:
    """Return counters that change whenever one of the processes runs."""
    counters: list[object] = []
    for process in tree:
        with suppress(psutil.Error, OSError):
            if psutil.LINUX:  # It has CPU time and page faults, and need not be parsed.
                counters.append(Path(f"/proc/{process.pid}/stat").read_bytes())
            else:
                counters += [process.cpu_times(), process.num_ctx_switches()]
    return counters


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
