"""Starts each server under test, on free loopback ports and an empty database."""

import asyncio
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
from support.nginx import Nginx
from support.server import SIKA, Server, clean_environment, free_port, wait_for_port
from support.services import Postgres, Redis

from sika.agent.tools.toolbox import BUILT_IN

HERE = Path(__file__).parent
AEGRA_VERSION = "0.11.0"

_AEGRA_VENV = HERE.parent / ".aegra"
# It does not import with the old instrumentation package that would otherwise be chosen.
_BESIDE_AEGRA = (
    "langchain",
    "langchain-openai",
    "uvloop",
    "httptools",
    "opentelemetry-instrumentation>=0.50b0",
)


@dataclass(frozen=True)
class Running:
    api: str
    pids: Sequence[int]
    assistant: str = "agent"
    token: str | None = None
    data: Path | None = None
    other_token: str | None = None

    def as_another_user(self) -> "Running":
        return replace(self, token=self.other_token)

    def cpu_seconds(self) -> float:
        """Those of children that have ended count too."""
        return sum(sum(process.cpu_times()[:4]) for process in self._processes())

    def resident_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self._processes())

    def stored_bytes(self) -> int:
        """Without the write-ahead log, which either database reuses."""
        files = [file for file in self.data.rglob("*") if file.is_file()] if self.data else []
        return sum(_size_of(file) for file in files if not file.name.endswith(("-wal", "-shm")))

    def _processes(self) -> list[psutil.Process]:
        return [
            each for top in map(psutil.Process, self.pids) for each in (top, *top.children(recursive=True))
        ]


def _size_of(file: Path) -> int:
    if file.suffix != ".db":
        return file.stat().st_size
    # SQLite's newest pages may be in its log alone.
    with closing(sqlite3.connect(file)) as db:
        return db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]


def model(ending: ExitStack) -> str:
    port = free_port()
    _listening(ending, [sys.executable, HERE / "model.py", str(port)], port)
    return f"http://127.0.0.1:{port}/v1"


def sika(ending: ExitStack, model_url: str) -> Running:
    server = _sika(ending, _folder(ending), model_url)
    pids, api = [server.process.pid], f"{server.url}/api"
    return Running(api, pids, "lead_agent", _token(server), server.home, _token(server))


def hosted(ending: ExitStack, model_url: str) -> Running:
    server = _sika(ending, _folder(ending), model_url, arguments=["--graphs", str(HERE / "langgraph.json")])
    return Running(f"{server.url}/api", [server.process.pid], "agent", _token(server), server.home)


def cluster(ending: ExitStack, model_url: str) -> Running:
    """Two nodes behind nginx."""
    folder, postgres, redis = _folder(ending), _postgres(ending), Redis().start()
    ending.callback(redis.stop)
    backend = {
        "database": {"backend": "postgres", "postgres_url": postgres.new_database()["postgres_url"]},
        "stream_bridge": {"type": "redis", "redis_url": redis.url},
    }
    nodes = [_sika(ending, folder, model_url, backend=backend) for _ in range(2)]
    front = Nginx(folder, [node.port for node in nodes]).start()
    ending.callback(front.stop)
    pids = [part.process.pid for part in (*nodes, postgres, redis, front)]
    return Running(f"{front.url}/api", pids, "lead_agent", _token(nodes[0]), postgres.folder / "base")


def aegra(ending: ExitStack, model_url: str) -> Running:
    postgres, port = _postgres(ending), free_port()
    process = _listening(
        ending,
        _uvicorn(_installed_aegra(), "aegra_api.main:app", port),
        port,
        AEGRA_CONFIG=str(HERE / "langgraph.json"),
        AUTH_TYPE="noop",
        DATABASE_URL=postgres.new_database()["postgres_url"],
        LOG_LEVEL="WARNING",
        MODEL_URL=model_url,
    )
    return Running(
        f"http://127.0.0.1:{port}", [process.pid, postgres.process.pid], data=postgres.folder / "base"
    )


def relay(ending: ExitStack, model_url: str) -> Running:
    port = free_port()
    process = _listening(ending, _uvicorn(sys.executable, "relay:app", port), port, MODEL_URL=model_url)
    return Running(f"http://127.0.0.1:{port}", [process.pid])


STARTERS: dict[str, Callable[[ExitStack, str], Running]] = {
    start.__name__: start for start in (sika, aegra, relay, hosted, cluster)
}


def _sika(ending: ExitStack, folder: Path, model_url: str, **options: object) -> Server:
    entry = {"name": "scripted", "use": "langchain_openai:ChatOpenAI", "model": "scripted"}
    config = {"models": [entry | {"api_key": "none", "base_url": model_url}]}
    config["tools"] = [
        *({"name": name} for name in BUILT_IN if name != "python"),
        {"name": "read_page", "use": "pages:read_page"},
    ]
    environment = {"MODEL_URL": model_url, "PYTHONPATH": str(HERE)}
    server = Server(folder, config, environment=environment, **options)
    server.command = [*SIKA, *server.arguments]
    ending.callback(server.stop)
    return server.start()


def _token(server: Server) -> str:
    return asyncio.run(server.new_token())


def _postgres(ending: ExitStack) -> Postgres:
    postgres = Postgres(is_durable=True).start()
    ending.callback(postgres.close)
    return postgres


def _installed_aegra() -> Path:
    python, done = _AEGRA_VENV / "bin" / "python", _AEGRA_VENV / AEGRA_VERSION
    if not done.exists():
        if not shutil.which("uv"):
            sys.exit("Installing Aegra needs uv, and a Python of 3.12 or newer that uv can find or fetch.")
        subprocess.run(["uv", "venv", "--quiet", "--clear", "--python", ">=3.12", _AEGRA_VENV], check=True)
        install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
        subprocess.run([*install, f"aegra-api=={AEGRA_VERSION}", *_BESIDE_AEGRA], check=True)
        done.touch()
    return python


def _uvicorn(python: str | Path, app: str, port: int) -> list[str | Path]:
    return [python, "-m", "uvicorn", app, "--port", str(port), "--no-access-log", "--log-level", "warning"]


def _listening(
    ending: ExitStack, command: list[str | Path], port: int, **environment: str
) -> subprocess.Popen[bytes]:
    options = {"cwd": HERE, "env": clean_environment(**environment), "stdout": subprocess.DEVNULL}
    process = ending.enter_context(subprocess.Popen(command, **options))
    ending.callback(process.terminate)
    wait_for_port(port, process)
    return process


def _folder(ending: ExitStack) -> Path:
    return Path(ending.enter_context(tempfile.TemporaryDirectory()))
