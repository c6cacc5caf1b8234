"""Keeps several copies of the server running."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from sika.errors import SikaError

_STOPS = (signal.SIGINT, signal.SIGTERM)


def run_copies(run: Callable[[], None], count: int) -> int:
    """Returns the exit status. A copy that is killed is replaced. One that fails to start ends them all."""
    if count == 1:
        run()
        return 0
    is_stopping, status = False, 0

    def start() -> BaseProcess:
        (process := multiprocessing.get_context("fork").Process(target=_as_copy, args=(run,))).start()
        return process

    def stop(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        for process in running:
            process.terminate()

    running = [start() for _ in range(count)]
    for number in _STOPS:
        signal.signal(number, stop)
    while running:
        wait([process.sentinel for process in running], timeout=1)
        for ended in [process for process in running if process.exitcode is not None]:
            running.remove(ended)
            if is_stopping:
                continue
            if (ended.exitcode or 0) > 0:
                status = 1
                stop()
            else:
                running.append(start())
    return status


def _as_copy(run: Callable[[], None]) -> None:
    os.setpgrp()  # Ctrl+C is to reach it once, through its parent.
    for number in _STOPS:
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


def exit_at_once(status: int) -> None:
    """All is stored and closed. An ordinary exit would wait for any tool that is stuck in a thread."""
    sys.stdout.flush()
    os._exit(status)
