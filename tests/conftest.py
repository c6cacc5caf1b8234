import gc
import os
import shutil
from contextlib import ExitStack

import pytest
from hypothesis import settings
from support import tools
from support.chat import Chat
from support.scripted_model import ScriptedModel
from support.server import PROJECT, Server
from support.services import Postgres, Redis, cluster_config

from sika.agent.tools.toolbox import BUILT_IN

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs every program that the tests need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr[2]}"
    return report


def pytest_addoption(parser):
    parser.addoption(
        "--cluster", action="store_true", help="put every shared or own server on PostgreSQL and Redis"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported lives as long as the process, so the garbage collector need not walk it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no process is left to finish one alone."""
    longest = ("test_web_chat", "test_cluster", "test_channels", "test_providers", "test_recovery")
    items.sort(key=lambda item: item.path.stem not in longest)


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        marked = metafunc.definition.get_closest_marker
        if marked("both_backends") and not marked("sqlite_only"):
            metafunc.parametrize("backend", ["sqlite", pytest.param("cluster", marks=pytest.mark.slow)])
        else:
            on_cluster = metafunc.config.option.cluster and not marked("sqlite_only")
            metafunc.parametrize("backend", ["cluster" if on_cluster else "sqlite"])


@pytest.fixture(scope="session")
def postgres():
    yield (postgres := Postgres().start())
    postgres.close()


@pytest.fixture(scope="session")
def redis():
    yield (redis := Redis().start())
    redis.stop()


@pytest.fixture(scope="session")
def backend_config(request):
    def make(backend):
        if backend == "sqlite":
            return None
        config = cluster_config(*map(request.getfixturevalue, ("postgres", "redis")))
        # A busy test machine must not make a node look dead.
        return config | {"database": config["database"] | {"stall_seconds": 30}}

    return make


@pytest.fixture(scope="session")
def shared(tmp_path_factory, backend_config):
    """Starts each server that many tests use in turn when it is first asked for."""
    servers = {}

    def get(name, backend, config, **options):
        if (name, backend) not in servers:
            server = Server(tmp_path_factory.mktemp(name), config, backend=backend_config(backend), **options)
            servers[name, backend] = server.start()
        return servers[name, backend]

    yield get
    with ExitStack() as closing:
        for server in servers.values():
            closing.callback(server.close)


@pytest.fixture(scope="session")
def model():
    model = ScriptedModel()
    yield model
    model.close()


@pytest.fixture(scope="session")
def base_config(model):
    return {
        "models": [model.entry()],
        "tools": [*({"name": name} for name in BUILT_IN), *tools.ENTRIES],
        "search": {"by_meaning": False},
        "middleware": {"model_retry": {"first_delay_seconds": 0}},
    }


@pytest.fixture
def server(shared, backend, base_config):
    """A server that many tests use in turn. Each may change its config."""
    yield (server := shared("shared", backend, base_config))
    server.configure()


@pytest.fixture
def own_server(request, tmp_path, base_config, backend):
    """Makes a server that the test may stop, kill or start with settings of its own."""
    servers, cluster = [], None
    if backend == "cluster":
        cluster = cluster_config(*map(request.getfixturevalue, ("postgres", "redis")))

    def make(config=base_config, *, environment=None, arguments=(), **changes):
        config = None if config is None else config | changes
        options = {"environment": environment, "arguments": arguments, "backend": cluster}
        servers.append(Server(tmp_path, config, **options))
        return servers[-1]

    yield make
    for server in servers:
        server.close()


@pytest.fixture
def host(shared, backend, base_config, model):
    """A server that hosts the graphs in support/project. A test may change its config."""
    runs = {"sweep_seconds": 0.3, "webhook_allowed_networks": ["127.0.0.1/32"], "webhook_attempts": 3}
    server = shared(
        "host",
        backend,
        base_config | {"runs": runs},
        environment={"MODEL_URL": model.url},
        arguments=["--graphs", str(PROJECT / "langgraph.json")],
    )
    written = server.config_file.stat().st_mtime_ns
    yield server
    if server.config_file.stat().st_mtime_ns != written:
        server.configure()


@pytest.fixture
async def sdk(host):
    """The client of a new user of `host`."""
    async with await host.client(await host.new_token()) as client:
        yield client


@pytest.fixture
async def client(server):
    async with await server.client() as client:
        yield client


@pytest.fixture
async def http(server):
    async with await server.http() as http:
        yield http


@pytest.fixture
async def chat(client):
    return await Chat.open(client)


@pytest.fixture
def libreoffice():
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
