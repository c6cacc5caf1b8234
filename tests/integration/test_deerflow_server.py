"""A server on DeerFlow's config.yaml and environment variables."""

import shutil

import pytest
from support.chat import Chat
from support.deerflow import CONTAINER, LOCAL, THEIRS
from support.server import free_port, run_cli


@pytest.mark.sqlite_only
async def test_a_server_runs_on_their_file_and_variables(own_server, model, tmp_path):
    (config := tmp_path / "theirs.yaml").write_text(
        THEIRS + "extensions:\n  middlewares: ['support.tools:Counter']\n"
    )
    (extensions := tmp_path / "theirs.json").write_text('{"skills": {"data-analysis": {"enabled": false}}}')
    (programs := tmp_path / "programs").mkdir()
    for name in ("bash", "nice"):
        (programs / name).symlink_to(shutil.which(name))
    port = free_port()
    server = own_server(
        None,
        environment={
            "HOUSE_URL": model.url,
            "HOUSE_KEY": "house-key",
            "PATH": str(programs),  # So that there is no bubblewrap.
            "DEER_FLOW_CONFIG_PATH": str(config),
            "DEER_FLOW_EXTENSIONS_CONFIG_PATH": str(extensions),
            "DEER_FLOW_AUTH_DISABLED": "1",
            "GATEWAY_PORT": str(port),
            "GATEWAY_ENABLE_DOCS": "false",
        },
    )
    server.arguments, server.url = ["serve"], f"http://127.0.0.1:{port}"
    chat, script = await Chat.open(await server.start().client()), model.script()
    await chat.say(script)
    (request,) = script.requests
    assert (request["model"], request["max_tokens"], request["enable_thinking"]) == ("house-large", 900, True)
    assert {"web_search", "web_fetch", "grep", "bash", "present_files", "task"} < set(script.tools())
    assert ["data-analysis" in script.system(), "research-report" in script.system()] == [False, True]
    assert (await chat.values())["model_calls"] == 1
    assert (await server.browser().get("/models")).status_code == 401
    assert (await (await server.http(prefix="")).get("/docs")).status_code == 404

    config.write_text(THEIRS.replace(LOCAL, CONTAINER))
    await chat.say(script := model.script(), context={"model_name": "rack"})
    assert "bash" not in script.tools()
    assert "asks for a container" in (await (await server.http()).get("/config/status")).text

    assert "asks for features that Sika lacks" in server.log
    listed = run_cli(tmp_path, "user", "list", "--config", str(config), HOUSE_URL=model.url, HOUSE_KEY="key")
    assert (listed.returncode, listed.stderr) == (0, "")
