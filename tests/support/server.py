"""A real Sika process on a free loopback port."""

import asyncio
import io
import math
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from collections import namedtuple
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import httpx
import psycopg
from langgraph_sdk.client import LangGraphClient
from pwdlib import PasswordHash
from ruamel.yaml import YAML

from sika.auth.accounts import new_user
from sika.auth.tokens import PersonalTokens
from sika.config.settings import DatabaseSettings
from sika.storage import users
from sika.storage.database import Database
from support.forking import Forked

TESTS = Path(__file__).parents[1]
PROJECT = TESTS / "support" / "project"
SIKA = [sys.executable, "-m", "sika"]

_FOREIGN_VARIABLES = (
    "SIKA_",
    "LANGSMITH_",
    "LANGCHAIN_",
    "LANGGRAPH_",
    "OTEL_",
    "OPENAI_",
    "ANTHROPIC_",
    "DEEPSEEK_",
    "DEER_FLOW_",
    "GATEWAY_",
    "AUTH_",
    "TAVILY_",
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(check, patience=120):
    """`eventually`, for code that is not async."""
    deadline = time.monotonic() + patience
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for_port(port, process):
    wait_until(lambda: process.poll() is not None or is_listening(port), patience=math.inf)
    assert process.poll() is None, f"{process.args} ended before it listened."


def clean_environment(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN_VARIABLES)}
    return {**kept, "PYTHONPATH": str(TESTS), **more}


def run_cli(folder, *arguments, stdin="", **environment):
    with tempfile.TemporaryDirectory() as scratch:
        given, out, err = (Path(scratch, name) for name in ("in", "out", "err"))
        given.write_text(stdin)
        process = Forked(
            arguments, folder, clean_environment(**environment), stdin=given, stdout=out, stderr=err
        )
        return subprocess.CompletedProcess(arguments, process.wait(90), out.read_text(), err.read_text())


def to_yaml(config):
    text = io.StringIO()
    YAML().dump(config, text)
    return text.getvalue()


Account = namedtuple("Account", "id email token")
PASSWORD = "a long password"


@cache
def _password_hash():
    return PasswordHash.recommended().hash(PASSWORD)


class Browser(httpx.AsyncClient):
    """Keeps cookies, and sends the CSRF token back as the web app does."""

    def build_request(self, *arguments, **options):
        request = super().build_request(*arguments, **options)
        request.headers.setdefault("X-CSRF-Token", self.cookies.get("csrf_token", ""))
        return request

    async def log_in(self, email, password=PASSWORD, **more):
        return await self.post("/v1/auth/login/local", data={"username": email, "password": password, **more})

    async def me(self):
        return (await self.get("/v1/auth/me")).json()


class Server:
    def __init__(self, folder, config=None, *, environment=None, arguments=(), backend=None):
        """`backend` is the config of a cluster, which lies under whatever else is configured."""
        self.backend = backend or {}
        self.folder = folder
        self.home = folder / ".sika"
        self.config_file = folder / "config.yaml"
        self.config = config
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = ["serve", "--port", str(self.port), *arguments]
        self.command = None  # Set it for a process that starts from nothing.
        self.process = None
        self._environment = clean_environment(**(environment or {}))
        self._log = folder / f"server-{self.port}.log"
        self._log.touch()
        self._token = None
        if config is not None:
            self.configure()

    def configure(self, **changes):
        """Write the config that the server was made with, plus `changes`."""
        if "middleware" in changes:
            changes["middleware"] = self.config.get("middleware", {}) | changes["middleware"]
        draft = self.folder / "draft.yaml"
        config = self.config | changes
        draft.write_text(
            to_yaml(config | {key: part | config.get(key, {}) for key, part in self.backend.items()})
        )
        draft.replace(self.config_file)

    def start(self, patience=60):
        self.launch()
        return self.wait_until_up(patience)

    def launch(self):
        if self.command:
            with self._log.open("a") as log:
                self.process = subprocess.Popen(
                    self.command, cwd=self.folder, env=self._environment, stdout=log, stderr=log
                )
        else:
            self.process = Forked(
                self.arguments, self.folder, self._environment, stdout=self._log, stderr=self._log
            )

    def wait_until_up(self, patience=60):
        def is_up():
            with suppress(httpx.TransportError):
                return http.get(f"{self.url}/health").is_success

        with httpx.Client(timeout=patience, verify=False) as http, suppress(TimeoutError):
            wait_until(lambda: self.process.poll() is not None or is_up(), patience)
            if self.process.poll() is None:
                return self
        self.stop(signal.SIGKILL)
        raise AssertionError(f"The server did not start:\n{self.log}")

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait(30)

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    def close(self):
        self.stop(signal.SIGKILL)
        for fault in (
            "BlockingError",
            "OutsideNetworkError",
            "Exception in ASGI",
            "never retrieved",
            "Unclosed",
        ):
            assert fault not in self.log, self.log

    def forget_log(self):
        """For a test that caused a fault on purpose."""
        self._log.write_text("")

    @property
    def log(self):
        return self._log.read_text()

    @property
    def setup_token(self):
        return re.findall(r"/setup\?token=(\w+)", self.log)[-1]

    def sql(self, statement, file="sika.db"):
        """Goes behind the server's back."""
        if self.backend:
            db = psycopg.connect(self.backend["database"]["postgres_url"], autocommit=True)
            if schema := self.backend["database"].get("postgres_schema"):
                db.execute(f'SET search_path = "{schema}"')
        else:
            db = sqlite3.connect(self.home / file, timeout=30, isolation_level=None)
        with closing(db):
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def user_data(self, thread_id):
        (folder,) = self.home.glob(f"users/*/threads/{thread_id}/user-data")
        return folder

    async def new_user(self, *, admin=False):
        user = new_user(f"{uuid.uuid4().hex}@example.com", is_admin=admin)
        async with Database.open(self.home, DatabaseSettings(**self.backend.get("database", {}))) as database:
            await database.write(users.add, user, _password_hash())
            _, token = await PersonalTokens(database).create(user, "tests")
        return Account(user.user_id, user.email, token)

    async def new_token(self, *, admin=False):
        return (await self.new_user(admin=admin)).token

    def browser(self, **headers):
        return Browser(base_url=f"{self.url}/api", headers=headers, timeout=60, verify=False)

    async def token(self):
        self._token = self._token or await self.new_token(admin=True)
        return self._token

    async def http(self, token=None, *, prefix="/api", url=None):
        return httpx.AsyncClient(
            base_url=(url or self.url) + prefix,
            headers={"Authorization": f"Bearer {token or await self.token()}"},
            timeout=60,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
            verify=False,  # Loading the certificates takes longer than most tests.
        )

    async def client(self, token=None, url=None):
        return LangGraphClient(await self.http(token, prefix="/api/langgraph", url=url))


async def eventually(check, patience=30):
    """Wait until `check` gives something true, and return it."""
    async with asyncio.timeout(patience):
        while True:
            result = check()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.02)
