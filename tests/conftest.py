import os
import shutil

import pytest
from hypothesis import settings
from support import tools
from support.chat import Chat
from support.scripted_model import ScriptedModel
from support.server import PROJECT, Server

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
        "middleware": {"model_retry": {"first_delay_seconds": 0}},
    }


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory, base_config):
    server = Server(tmp_path_factory.mktemp("shared"), base_config).start()
    yield server
    server.close()


@pytest.fixture
def server(shared_server):
    """A server that many tests use in turn. Each may change its config."""
    yield shared_server
    shared_server.configure()


@pytest.fixture
def own_server(tmp_path, base_config):
    """Makes a server that the test may stop, kill or start with settings of its own."""
    servers = []

    def make(config=base_config, *, environment=None, arguments=(), **changes):
        config = None if config is None else config | changes
        servers.append(Server(tmp_path, config, environment=environment, arguments=arguments))
        return servers[-1]

    yield make
    for server in servers:
        server.close()


@pytest.fixture(scope="session")
def host(tmp_path_factory, base_config, model):
    """A server that hosts the graphs in support/project."""
    runs = {"sweep_seconds": 0.3, "webhook_allowed_networks": ["127.0.0.1/32"], "webhook_attempts": 3}
    server = Server(
        tmp_path_factory.mktemp("host"),
        base_config | {"runs": runs},
        environment={"MODEL_URL": model.url},
        arguments=["--graphs", str(PROJECT / "langgraph.json")],
    ).start()
    yield server
    server.close()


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
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
