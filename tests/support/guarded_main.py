"""The `sika` command, in a process where blocking the event loop or reaching another host raises."""

import sys

from blockbuster import BlockBuster

from sika.cli.main import main


def _loopback_only(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in (
        "127.0.0.1",
        "localhost",
        "::1",
        "0.0.0.0",
        None,
    ):
        raise OSError(f"OutsideNetworkError: {arguments[0]}")


def guarded():
    sys.addaudithook(_loopback_only)
    BlockBuster().activate()
    main()


if __name__ == "__main__":
    guarded()
