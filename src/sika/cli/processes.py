"""Keeps several copies of the server running, for `--workers`."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from sika.errors import SikaError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.2
_FIRST_DELAY_SECONDS = 2
_MAX_DELAY_SECONDS = 60


def run_processes(run: Callable[[], None], count: int) -> int:
    """Calls `run` in `count` processes, and returns the exit status.

    A process that is killed is replaced at once. One that fails is tried again after a growing delay, while
    the others go on. When all have failed, as with a bad config, the command ends.
    """
    if count == 1:
        run()
        return 0
    slots, is_stopping = [_Slot(run) for _ in range(count)], False

    def stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    while not is_stopping:
        for slot in slots:
            slot.keep_running()
        if not (running := [slot.process for slot in slots if slot.process]):
            return 1
        wait([process.sentinel for process in running], timeout=_POLL_SECONDS)
    running = [slot.process for slot in slots if slot.process]
    for process in running:
        process.terminate()
    for process in running:
        process.join()
    return 0


def exit_at_once(status: int) -> None:
    """Exits without waiting for tools that are stuck in OS threads. All is stored and closed by then."""
    sys.stdout.flush()
    os._exit(status)


class _Slot:
    """The place of one process, which is empty while it waits to be tried again."""

    def __init__(self, run: Callable[[], None]) -> None:
        self.process: BaseProcess | None = None
        self._run = run
        self._due = self._delay = 0.0

    def keep_running(self) -> None:
        if self.process and (status := self.process.exitcode) is not None:
            self.process = None
            if status > 0:
                self._postpone()
        if self.process or time.monotonic() < self._due:
            return
        self._due = time.monotonic()
        process = multiprocessing.get_context("fork").Process(target=_run_child, args=(self._run,))
        try:
            process.start()
        except OSError as error:
            print(f"sika: Cannot start a process: {error.strerror}.", file=sys.stderr, flush=True)
            self._postpone()
        else:
            self.process = process

    def _postpone(self) -> None:
        has_served = time.monotonic() > self._due + _MAX_DELAY_SECONDS
        doubled = min(2 * self._delay, _MAX_DELAY_SECONDS)
        self._delay = doubled if doubled and not has_served else _FIRST_DELAY_SECONDS
        self._due = time.monotonic() + self._delay


def _run_child(run: Callable[[], None]) -> None:
    os.setpgrp()  # Ctrl+C is to reach it once, through its parent.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        run()
    except SikaError as error:
        sys.exit(f"sika: {error}")
    exit_at_once(0)


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
