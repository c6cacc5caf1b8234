"""Runs the scripts in tests/js, which use LangGraph's JS clients as they are published."""

import fcntl
import json
import shutil
import subprocess

import pytest

from support.server import TESTS, clean_environment

FOLDER = TESTS / "js"


def install_clients():
    if not shutil.which("npm"):
        pytest.skip("Node.js and npm are not installed")
    installed, wanted = FOLDER / "node_modules" / ".package-lock.json", FOLDER / "package-lock.json"
    with wanted.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another test process may be installing them.
        if not installed.exists() or installed.stat().st_mtime < wanted.stat().st_mtime:
            subprocess.run(["npm", "ci", "--no-audit", "--no-fund"], cwd=FOLDER, check=True)


def run_script(name, **given):
    """Hands `given` to the script's support.js, and returns what it prints."""
    environment = clean_environment(GIVEN=json.dumps(given))
    result = subprocess.run(
        ["node", name], cwd=FOLDER, env=environment, text=True, capture_output=True, timeout=110
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
