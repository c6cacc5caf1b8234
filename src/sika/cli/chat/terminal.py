"""The terminal's keyboard while no prompt reads it."""

import asyncio
import signal
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOCAL_MODES = 3


@contextmanager
def on_ctrl_c(callback: Callable[[], object]) -> Iterator[None]:
    """Has the event loop call `callback` for each Ctrl-C, which would otherwise end the program."""
    loop = asyncio.get_running_loop()
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(callback))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def without_echo() -> Iterator[None]:
    """Keeps what is typed ahead off the screen, where it would shift the lines that are being redrawn."""
    before, quiet = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    quiet[_LOCAL_MODES] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def drop_typed_ahead() -> None:
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
