"""Times `make serve` from a new clone to a listening server, for this commit and for the first release.

Each starts as on a new machine: with no uv, and with empty caches.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.server import clean_environment, free_port, wait_for_port

ROOT = Path(__file__).parents[1]
RELEASE = "29d04f9"


def seconds_to_serve(commit: str) -> float:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        clone, port = Path(scratch, "clone"), free_port()
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=clone, check=True)
        path = [folder for folder in os.get_exec_path() if not shutil.which("uv", path=folder)]
        caches = {name: f"{scratch}/{name}" for name in ("PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache")}
        environment = clean_environment(PATH=os.pathsep.join(path), PYTHONPATH="", MAKEFLAGS="", **caches)
        command, began = ["make", "serve", f"ARGS=--port {port}"], time.perf_counter()
        with subprocess.Popen(
            command, cwd=clone, env=environment, stdout=sys.stderr, start_new_session=True
        ) as make:
            try:
                wait_for_port(port, make)
                return time.perf_counter() - began
            finally:
                os.killpg(make.pid, signal.SIGKILL)


if __name__ == "__main__":
    now, released = seconds_to_serve("HEAD"), seconds_to_serve(RELEASE)
    print(f"`make serve`: {now:.0f} s, to {released:.0f} s at {RELEASE}: {now / released:.2f} (at most 0.4)")
