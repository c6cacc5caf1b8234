"""extensions_config.json, as people write it and as the API changes it."""

import asyncio
import json

import pytest
from support.extensions import extensions_file, no_extensions_left, set_servers  # noqa: F401

OFF = {"enabled": False}
WITH_SECRETS = {
    "theme": "dark",
    "mcpServers": {
        "local": {
            "command": "python",
            "args": ["--api-key", "hush-1", "--token=hush-2", "postgres://me:hush-3@db/x", "--port", "5"],
            "env": {"KEY": "hush-4", "OTHER": "$OTHER", "THIRD": "${THIRD:-hush-5}"},
            "autoApprove": ["read"],
            "disabled": True,
        },
        "remote": {
            "url": "http://127.0.0.1:9/mcp?key=hush-6",
            "headers": {"Authorization": "Bearer hush-7"},
            "oauth": {"client_id": "sika", "client_secret": "hush-8"},
            **OFF,
        },
    },
}


@pytest.fixture
def file(server):
    extensions_file(server).write_text(json.dumps(WITH_SECRETS))
    return extensions_file(server)


async def test_secrets_are_masked_and_survive_a_round_trip(server, http, file):
    file.chmod(0o640)
    shown = await http.get("/mcp/config")
    assert "hush" not in shown.text
    config = shown.json()
    assert config["mcp_servers"]["local"]["env"] == {"KEY": "***", "OTHER": "$OTHER", "THIRD": "***"}
    assert (await http.put("/mcp/config", json=config)).json() == config
    assert (json.loads(file.read_text()), file.stat().st_mode & 0o777) == (WITH_SECRETS, 0o640)

    server.configure(mcp={"allowed_commands": ["python"]})
    config["mcp_servers"]["local"]["args"].insert(0, "-u")
    config["mcp_servers"]["remote"]["headers"]["X-New"] = "new"
    del config["mcp_servers"]["remote"]["oauth"]
    assert "hush" not in (await http.put("/mcp/config", json=config)).text
    saved, before = json.loads(file.read_text())["mcpServers"], WITH_SECRETS["mcpServers"]
    assert saved["local"]["args"] == ["-u", *before["local"]["args"]]
    assert saved["local"]["env"] == before["local"]["env"]
    assert saved["remote"]["headers"] == {"Authorization": "Bearer hush-7", "X-New": "new"}
    assert [saved["remote"][key] == before["remote"][key] for key in ("url", "oauth")] == [True, True]
    assert "does not use: theme, mcpServers.local.autoApprove, mcpServers.remote.oauth" in server.log


@pytest.mark.parametrize(
    ("name", "entry", "problem"),
    [
        ("new", {"command": "bash"}, "new.command: 'bash' is not in mcp.allowed_commands"),
        ("new", {"command": "/tmp/npx"}, "not in mcp.allowed_commands"),
        ("local", {"command": "python", "args": ["-c", "pass"]}, "not in mcp.allowed_commands"),
        ("new", {"command": "npx", "env": {"PATH": "/tmp"}}, "new.env.PATH: this can be set only in"),
        ("new", {"command": "npx", "env": {"KEY": "***"}}, "new.env.KEY: no stored secret"),
        ("new", {"url": "file:///etc"}, "new.url: expected an address"),
        ("new", {"type": "ws", "url": "http://127.0.0.1:9"}, "new.type"),
        ("new", {}, "give a `command`"),
        ("", {"command": "npx"}, "a name has"),
    ],
)
async def test_a_refused_change_leaves_the_file_alone(http, file, name, entry, problem):
    response = await http.put("/mcp/config", json={"mcp_servers": {name: entry | OFF}})
    assert (response.status_code, problem in response.json()["detail"]) == (422, True), response.text
    assert json.loads(file.read_text()) == WITH_SECRETS


@pytest.mark.parametrize(
    ("name", "change", "needed"),
    [
        ("remote", {"url": "http://127.0.0.1:9/other"}, "headers.Authorization"),
        ("remote", {"url": "http://127.0.0.1:9/other?key=***"}, "url"),
        ("remote", {"url": "http://127.0.0.1:9/other", "headers": {}}, "oauth.client_secret"),
        ("local", {"command": "npx"}, "args[1]"),
        ("local", {"cwd": "elsewhere"}, "args[1]"),
        ("local", {"args": ["other.py"]}, "env.KEY"),
        ("local", {"env": {"API_HOST": "127.0.0.1"}}, "args[1]"),
        ("local", {"env": {"TARGET": "http://127.0.0.1:9"}}, "args[1]"),
    ],
)
async def test_no_stored_secret_goes_to_a_new_address_or_program(server, http, file, name, change, needed):
    server.configure(mcp={"allowed_commands": ["python", "npx"]})
    entry = (await http.get("/mcp/config")).json()["mcp_servers"][name] | change
    for body in ({"mcp_servers": {name: entry}}, {"mcp_servers": {"new": entry}, "renamed": {name: "new"}}):
        refused = (await http.put("/mcp/config", json=body)).json()
        assert (refused["code"], refused["params"]["key"]) == ("mcp_secret_needed", needed)
    assert json.loads(file.read_text()) == WITH_SECRETS


async def test_a_new_name_keeps_every_secret_and_a_new_address_none(http, file):
    local = (await http.get("/mcp/config")).json()["mcp_servers"]["local"]
    servers = {"new": local, "remote": {"url": "http://127.0.0.1:9/other", **OFF}}
    clash = await http.put("/mcp/config", json={"mcp_servers": servers, "renamed": {"local": "remote"}})
    assert clash.status_code == 422
    await http.put("/mcp/config", json={"mcp_servers": servers, "renamed": {"local": "new"}})
    assert json.loads(file.read_text())["mcpServers"] == {
        "new": WITH_SECRETS["mcpServers"]["local"],
        "remote": servers["remote"] | {"type": "http"},
    }


async def test_changes_at_the_same_time_all_count(server, http):
    names = [f"s{number}" for number in range(8)]
    set_servers(server, **{name: {"command": "npx", "args": ["$NOT_SET"]} for name in names})
    await asyncio.gather(
        *(http.patch("/mcp/config", json={"server_name": name, **OFF}) for name in names),
        http.put("/skills/data-analysis", json=OFF),
    )
    saved = json.loads(extensions_file(server).read_text())
    assert [entry["enabled"] for entry in saved["mcpServers"].values()] == [False] * 8
    assert saved["skills"] == {"data-analysis": OFF}
    assert (await http.patch("/mcp/config", json={"server_name": "none", **OFF})).status_code == 404


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{\r\n"mcpServers": {},\r\n}', "line 3, column 1: remove the comma"),
        ('{\n// mine\n"mcpServers": {}}', "line 2, column 1: JSON has no comments"),
        ('{"mcpServers": {}, "mcpServers": {}}', "the key 'mcpServers' is there twice"),
        ('{"mcpServers": {"a": {"env": {}, "env": {}}}}', "mcpServers.a: the key 'env' is there twice"),
        ('{"mcpServers": {"a": {"args": [NaN]}}}', "mcpServers.a.args[0]: JSON cannot hold NaN"),
        ('"mcpServers": {}', "line 1, column 13: put everything inside one pair of { }"),
        ('{"mcpServers": ["a"]}', "mcpServers: expected entries by name"),
        ('{"skills": {"a": {"enabled": "maybe"}}}', "skills.a.enabled: expected true or false"),
        ("", "it is empty"),
        pytest.param("[" * 100_000, "it is nested too deep", id="deep"),
    ],
)
async def test_a_mistake_is_named_and_the_last_good_file_stays(http, file, content, problem):
    await http.get("/mcp/status")
    file.write_bytes(content.encode())
    status = (await http.get("/mcp/status")).json()
    assert f"extensions_config.json: {problem}" in status["error"]
    assert list(status["servers"]) == ["local", "remote"]
    assert (await http.put("/mcp/config", json={"mcp_servers": {}})).status_code == 409
    assert file.read_bytes() == content.encode()
