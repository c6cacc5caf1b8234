"""Throwaway PostgreSQL and Redis servers, on free loopback ports."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from support.server import free_port, wait_for_port, wait_until


class Postgres:
    def __init__(self, *, is_durable=False):
        self._fsync = "fsync=on" if is_durable else "fsync=off"
        found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if not found:
            pytest.skip("PostgreSQL is not installed")
        self._programs, self._port = Path(found).resolve().parent, free_port()
        # It refuses to run as root, and another user cannot enter pytest's folders.
        self._user = "postgres" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp())
        if self._user:
            shutil.chown(self.folder, self._user)
        assert (
            self._run("initdb", "--auth=trust", "--username=sika", "--no-sync", "--encoding=UTF8").wait() == 0
        )

    def start(self):
        settings = ["-c", self._fsync, "-c", "max_connections=200", "-c", "log_min_messages=panic"]
        self.process = self._run("postgres", "-h", "127.0.0.1", "-p", str(self._port), "-k", "", *settings)
        wait_until(self._is_ready)
        return self

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(30)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self):
        with psycopg.connect(self._url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {(name := f'sika_{uuid.uuid4().hex}')}")
        return {"backend": "postgres", "postgres_url": self._url(name), "pool_size": 2, "stall_seconds": 2}

    def new_schema(self):
        """In a new database, for a user who owns that schema and may create no other."""
        settings, user = self.new_database(), f"user_{uuid.uuid4().hex}"
        with psycopg.connect(url := settings["postgres_url"], autocommit=True) as db:
            db.execute(f'CREATE USER {user}; CREATE SCHEMA "Our Sika" AUTHORIZATION {user}')
        return settings | {"postgres_url": url.replace("sika@", f"{user}@"), "postgres_schema": "Our Sika"}

    @contextmanager
    def frozen(self):
        """Its connections stay open, and get no answer."""
        (first := psutil.Process(self.process.pid)).suspend()
        others = first.children()
        _signal_all(others, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal_all([first, *others], signal.SIGCONT)

    def _is_ready(self):
        assert self.process.poll() is None
        address = "-h", "127.0.0.1", "-p", str(self._port)
        return self._run("pg_isready", *address, "-U", "sika", "-d", "postgres").wait() == 0

    def _url(self, name):
        return f"postgresql://sika@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        return subprocess.Popen(
            [self._programs / program, *arguments],
            env={**os.environ, "PGDATA": self.folder},
            cwd=self.folder,
            user=self._user,
            stdout=subprocess.DEVNULL,
        )


def _signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Redis:
    """It stores nothing, so a restart empties it."""

    def __init__(self):
        if not shutil.which("redis-server"):
            pytest.skip("Redis is not installed")
        self._port = free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self._port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for_port(self._port, self.process)
        return self

    def stop(self):
        self.process.kill()
        self.process.wait(30)


def cluster_config(postgres, redis):
    return {"database": postgres.new_database(), "stream_bridge": {"type": "redis", "redis_url": redis.url}}
