"""A script that runs a stdio server, and ends all of its processes when the server or Sika is gone.

Sika cannot do this itself after `kill -9`, and a server that is stuck does not notice its input closing.
There is one of these for each connection, so it imports little.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress

LAUNCH_VARIABLE = "SIKA_MCP_LAUNCH"

_POLL_SECONDS = 0.2
_GRACE_SECONDS = 1
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    launch = json.loads(os.environ[LAUNCH_VARIABLE])
    if sys.platform == "linux":
        import ctypes

        # A process that detaches itself, as a browser does, then becomes our child and not init's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    server = _start(launch["arguments"], launch["environment"], launch["folder"])
    try:
        # Only the server may hold the pipes, or neither side would see the other close them.
        os.close(0)
        os.close(1)
        while not signals and os.getppid() == launch["parent"] and not _has_exited(server):
            time.sleep(_POLL_SECONDS)
    finally:
        _kill_all()


def _start(arguments: list[str], environment: dict[str, str], folder: str) -> int:
    os.environ["PATH"] = environment.get("PATH", os.defpath)
    try:
        os.chdir(folder)
    except (OSError, ValueError):
        sys.exit(f"Its folder {folder} cannot be entered. Check `cwd`.")
    try:
        return os.posix_spawnp(arguments[0], arguments, environment, setsigdef=[signal.SIGPIPE])
    except (OSError, ValueError) as error:
        advice = "Put its arguments in `args`" if " " in arguments[0] else "Install it, or give its full path"
        sys.exit(f"Cannot run {arguments[0]!r}: {getattr(error, 'strerror', error)}. {advice}.")


def _has_exited(server: int) -> bool:
    """Reap the children that have exited, and tell whether the server is among them."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == server:
            if code := os.waitstatus_to_exitcode(ended[1]):
                print(f"(exit code {code})", file=sys.stderr)
            return True
    return False


def _kill_all() -> None:
    os.killpg(0, signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ChildProcessError):  # None is left.
        while time.monotonic() < deadline + _GRACE_SECONDS:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in _children() if time.monotonic() > deadline else ():
                    with suppress(OSError):
                        os.kill(child, signal.SIGKILL)
                time.sleep(0.02)
    os.killpg(0, signal.SIGKILL)


def _children() -> list[int]:
    from pathlib import Path

    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


if __name__ == "__main__":
    main()
