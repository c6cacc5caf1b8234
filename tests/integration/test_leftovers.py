"""What a killed writer leaves is removed, and what a living one is writing is not."""

import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest
from support.chat import Chat
from support.server import SIKA, Server, clean_environment, eventually, run_cli, wait_until
from support.services import cluster_config

pytestmark = pytest.mark.slow

# The server, but a file that it stores is not finished while the file `$GATE` is there.
GATED = """
import os, time
from support.guarded_main import guarded

def fsync(descriptor, fsync=os.fsync):
    while os.path.exists(os.environ["GATE"]):
        time.sleep(0.02)
    fsync(descriptor)

os.fsync = fsync
guarded()
"""


def hidden_in(folder):
    return {path for path in folder.rglob(".sika-*") if path.parent.name != "writers"}


def gated(folder, config, backend=None):
    server = Server(folder, config, backend=backend, environment={"GATE": str(folder / "gate")})
    server.command = [sys.executable, "-c", GATED, *server.arguments]
    return server


async def test_a_killed_upload_is_swept_and_one_on_another_node_is_not(
    tmp_path, base_config, postgres, redis
):
    backend, config = cluster_config(postgres, redis), base_config | {"runs": {"sweep_seconds": 0.2}}
    backend["database"] |= {"stall_seconds": 30}
    living, doomed = (gated(tmp_path, config, backend) for _ in range(2))
    try:
        chats = [await Chat.open(await node.start().client()) for node in (living, doomed)]
        (tmp_path / "gate").touch()
        kept, lost = (asyncio.create_task(chat.upload(("a.txt", b"a"))) for chat in chats)
        await eventually(lambda: len(hidden_in(living.home)) == 2)
        for draft in hidden_in(living.home):
            os.utime(draft, (0, 0))  # However long a writer takes.
        doomed.stop(signal.SIGKILL)
        await asyncio.gather(lost, return_exceptions=True)
        await eventually(lambda: not hidden_in(living.user_data(chats[1].id)))
        await eventually(lambda: len([*living.home.glob("writers/*")]) == 1)
        (tmp_path / "gate").unlink()
        assert (await kept).is_success
        assert (living.user_data(chats[0].id) / "uploads" / "a.txt").read_bytes() == b"a"
    finally:
        living.close()
        doomed.close()


@pytest.mark.sqlite_only
async def test_the_first_start_after_an_upgrade_sweeps_once(own_server):
    server = own_server(runs={"sweep_seconds": 0.1})
    (folder := server.home / "users" / "u" / "threads" / "t" / "user-data" / "uploads").mkdir(parents=True)
    old, recent, upload = (folder / name for name in (".sika-draft-1", ".sika-draft-2", ".sika-scratch-3"))
    backup, later_backup = server.home / ".sika-scratch-4", server.home / ".sika-scratch-5"

    def leave(*paths):
        for path in paths:
            path.touch()
            os.utime(path, (0, 0))

    leave(old, upload, backup)
    recent.touch()  # A node of the earlier release may be writing it, and takes no lock.
    server.start()
    await eventually(lambda: hidden_in(server.home) == {recent, upload})

    # While no process ends, no sweep walks the threads' files.
    await eventually(lambda: len([*server.home.glob("writers/*")]) == 1)
    leave(old)
    for _ in range(2):
        leave(later_backup)
        await eventually(lambda: not later_backup.exists())
    assert old.exists()


@contextmanager
def stalled(server, *arguments):
    """A command that waits for ever to read its input, or to write its output."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [*SIKA, *arguments], cwd=server.folder, env=clean_environment(), **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.sqlite_only
async def test_killed_backups_and_restores_are_swept(own_server, tmp_path):
    server = own_server(runs={"sweep_seconds": 0.1}).start()
    await (await Chat.open(await server.client())).upload(("noise.bin", os.urandom(1 << 20)))

    with stalled(server, "backup", "-") as backup:
        copies = wait_until(lambda: [*server.home.glob(".sika-*/sika.db")])
        time.sleep(0.5)  # The sweeps that pass meanwhile must leave it alone.
        assert (backup.poll(), copies[0].exists()) == (None, True)
    await eventually(lambda: not hidden_in(server.home))

    (backups := tmp_path / "backups").mkdir()
    with sqlite_locked(server), stalled(server, "backup", "backups/killed.tar.gz"):
        wait_until(lambda: any(path.is_dir() for path in hidden_in(backups)))
    assert run_cli(tmp_path, "backup", "backups/whole.tar.gz").returncode == 0
    assert [path.name for path in backups.iterdir()] == ["whole.tar.gz"]

    with stalled(server, "restore", "-", "--home", "new"):
        wait_until(lambda: any(path.is_dir() for path in hidden_in(tmp_path / "new")))
    assert run_cli(tmp_path, "restore", "backups/whole.tar.gz", "--home", "new").returncode == 0
    assert not hidden_in(tmp_path / "new")


@contextmanager
def sqlite_locked(server):
    with closing(sqlite3.connect(server.home / "sika.db", timeout=30, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield
