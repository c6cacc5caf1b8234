"""LangGraph's own server, on a free loopback port."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

from support.server import clean_environment, free_port, wait_for_port

_QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


@contextmanager
def langgraph_dev(folder, *arguments):
    """Serves the langgraph.json in `folder`, which the server also writes to. Gives its URL."""
    port = free_port()
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload", *arguments]
    with (folder / "dev.log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            cwd=folder,
            env=clean_environment(**_QUIET),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        wait_for_port(port, process)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
