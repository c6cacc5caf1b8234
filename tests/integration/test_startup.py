"""The `sika` command, and what a first start says."""

import socket
import sys

import httpx
import pytest
from support.chat import AGENT, Chat, contents
from support.server import free_port, run_cli

from sika.agent import make_lead_agent

pytestmark = pytest.mark.sqlite_only


async def test_from_nothing_to_a_conversation(own_server, tmp_path, model, base_config):
    added = run_cli(
        tmp_path, "user", "add", " Ada@Example.com", "--admin", "--password-stdin", stdin="long enough\n"
    )
    assert added.stdout == "Added admin ada@example.com.\n"
    (token,) = run_cli(tmp_path, "token", "create", "ADA@example.com").stdout.splitlines()
    server = own_server(None).start()
    assert token.encode() not in b"".join(file.read_bytes() for file in server.home.glob("sika.db*"))
    http, chat = await server.http(token), await Chat.open(await server.client(token))

    assert "OPENAI_API_KEY" in server.log
    assert "OPENAI_API_KEY" in (await http.get("/models")).json()["notice"]
    with pytest.raises(Exception, match="No model is configured"):
        await chat.start(model.script())

    server.config, server.config_file = base_config, server.home / "config.yaml"
    server.configure()
    assert contents(await chat.say(model.script("Hello.")))[-1] == "Hello."


@pytest.mark.slow
async def test_provider_keys_give_models_without_a_config(own_server, model):
    keys = {
        "OPENAI_API_KEY": "k1",
        "ANTHROPIC_API_KEY": "k2",
        "DEEPSEEK_API_KEY": "k3",
        "OPENAI_BASE_URL": model.url,
    }
    server = own_server(None, environment=keys).start()
    names = [entry["name"] for entry in (await (await server.http()).get("/models")).json()["models"]]
    assert [name.split("-")[0] for name in names] == ["gpt", "claude", "deepseek"]
    assert (
        contents(await (await server.client()).runs.wait(None, AGENT, input=model.script("Hi.").input))[-1]
        == "Hi."
    )


@pytest.mark.slow
async def test_the_uvicorn_factory_with_docs_switched_off(own_server, model):
    server = own_server(server={"enable_docs": False})
    server.command = [
        sys.executable,
        "-m",
        "uvicorn",
        "sika.app:create_app",
        "--factory",
        "--port",
        str(server.port),
    ]
    server.start()
    assert [httpx.get(server.url + path).status_code for path in ("/docs", "/openapi.json")] == [404, 404]
    assert (
        contents(await (await server.client()).runs.wait(None, AGENT, input=model.script("Hi.").input))[-1]
        == "Hi."
    )


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_second_server_on_the_same_home_refuses_to_start(server, tmp_path):
    second = run_cli(tmp_path, "serve", "--port", str(free_port()), SIKA_HOME=str(server.home))
    assert_refused(second, "Another Sika server is using")


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(
            run_cli(tmp_path, "serve", "--port", str(taken.getsockname()[1])), "Choose another with --port"
        )


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (None, "Cannot read"),
        ("models:\n  - {name: a, model: b}\n", "line 2: models.a: cannot set the model up"),
    ],
)
def test_a_bad_config_stops_the_start(tmp_path, config, cause):
    if config:
        (tmp_path / "mine.yaml").write_text(config)
    assert_refused(run_cli(tmp_path, "serve", "--port", str(free_port()), "--config", "mine.yaml"), cause)


def test_account_commands_name_what_is_wrong(tmp_path):
    def add(email, password):
        return run_cli(tmp_path, "user", "add", email, "--password-stdin", "--home", "data", stdin=password)

    assert add("a@example.com", "long enough").returncode == 0
    assert_refused(add("A@example.com", "long enough"), "already a user")
    assert_refused(add("b@example.com", "short"), "password")
    assert_refused(add("nobody", "long enough"), "email")
    assert_refused(run_cli(tmp_path, "token", "create", "b@example.com", "--home", "data"), "not found")


async def test_the_lead_agent_works_with_no_server(own_server, model, monkeypatch):
    monkeypatch.chdir(own_server(models=[model.entry(), model.entry("second")]).folder)
    script = model.script("AdvisoryLock.")
    result = await make_lead_agent({"configurable": {"model_name": "second"}}).ainvoke(script.input)
    assert (result["messages"][-1].content, script.requests[0]["model"]) == ("AdvisoryLock.", "second")
