"""The `sika` command, in a process where blocking the event loop or reaching another host raises."""

import os
import signal
import sys
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

from blockbuster import BlockBuster

from sika.agent import prompt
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


def _pass_midnight(*_):
    clock = prompt.datetime
    prompt.datetime = SimpleNamespace(now=lambda zone: clock.now(zone) + timedelta(days=1))


def _trust_no_certificate():
    """No host that has one can be reached, and loading them is half of what a change of config costs."""
    os.environ.pop("SSL_CERT_FILE", None)
    os.environ["SSL_CERT_DIR"] = str(Path(__file__).parent)


def guarded():
    if "WITH_EMBEDDING_MODEL" not in os.environ:  # As on a machine that cannot fetch it.
        _trust_no_certificate()
        os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}
    signal.signal(signal.SIGUSR1, _pass_midnight)
    sys.addaudithook(_loopback_only)
    BlockBuster().activate()
    main()


if __name__ == "__main__":
    guarded()
