"""Connecting models through the API, which writes config.yaml."""

import asyncio

import pytest
from support.scripted_model import Reply
from support.server import free_port

MODELS = "/config/models"
WRITTEN = """\
# Our server.
models:
  # The cheap one.
  - name: first  # do not rename
    model: first
    base_url: {url}
    api_key: $PATH

# Nobody reads them.
suggestions:
  enabled: false
"""


@pytest.fixture
def endpoint(model):
    return {"provider": "compatible", "base_url": model.url, "model": "added", "api_key": "sk-typed-in"}


async def names(http):
    return [model["name"] for model in (await http.get("/models")).json()["models"]]


async def test_edits_keep_comments_and_variables(server, http, model, endpoint):
    server.config_file.write_text(written := WRITTEN.format(url=model.url))
    assert (await http.post(MODELS, json=endpoint)).status_code == 201
    assert await names(http) == ["first", "added"]
    await http.delete(f"{MODELS}/added")
    assert server.config_file.read_text() == written

    await http.post(MODELS, json=endpoint)
    await http.put(f"{MODELS}/first", json={"provider": "compatible", "model": "better"})
    await http.post(f"{MODELS}/added/default")
    assert await names(http) == ["added", "first"]
    lines = server.config_file.read_text().splitlines()
    assert set(written.splitlines()) - set(lines) == {"    model: first"}
    assert "    model: better" in lines
    assert lines[lines.index("  # The cheap one.") + 1] == "  - name: first  # do not rename"


async def test_a_key_never_comes_out_or_goes_to_a_new_address(server, http, endpoint):
    added = await http.post(MODELS, json=endpoint)
    assert added.json()["has_key"]
    assert "sk-typed-in" not in added.text + (await http.get(MODELS)).text + server.log

    moved = endpoint | {"base_url": f"http://127.0.0.1:{free_port()}/v1", "api_key": None}
    assert (await http.put(f"{MODELS}/added", json=moved)).status_code == 422
    assert (await http.post(f"{MODELS}/test", json=moved | {"name": "added"})).status_code == 422
    assert (await http.put(f"{MODELS}/added", json=endpoint | {"api_key": None})).json()["has_key"]
    assert "sk-typed-in" in server.config_file.read_text()


@pytest.mark.parametrize(
    ("secret", "api_key", "code"),
    [
        ({"openai_api_key": "sk-stored"}, None, "model_key_not_moved"),
        (
            {"api_key": "k", "default_headers": {"Authorization": "Bearer it"}},
            "sk-new",
            "model_has_other_secret",
        ),
        ({"api_key": "unused"}, None, "model_needs_key"),
    ],
)
async def test_clearing_an_address_takes_no_secret_to_the_provider(
    server, http, model, secret, api_key, code
):
    server.configure(models=[{"name": "m", "model": "m", "base_url": model.url, **secret}])
    before = server.config_file.read_text()
    cleared = {"provider": "compatible", "model": "m", "clear_base_url": True, "api_key": api_key}
    assert (await http.put(f"{MODELS}/m", json=cleared)).json()["code"] == code
    assert server.config_file.read_text() == before


@pytest.mark.slow
async def test_a_shown_name_follows_the_model_unless_someone_chose_it(http, endpoint):
    async def shown(**change):
        return (await http.put(f"{MODELS}/added", json=endpoint | change)).json()["display_name"]

    await http.post(MODELS, json=endpoint)
    assert await shown(model="two") == "two"
    assert await shown(model="three", display_name="two") == "three"
    assert await shown(model="added") is None
    assert await shown(model="two", display_name="Fast") == "Fast"
    assert await shown(model="three", display_name="Fast") == "Fast"


async def test_whether_a_model_calls_tools_is_shown_and_stays_until_it_is_changed(http, endpoint):
    async def shown():
        return [model["supports_tools"] for model in (await http.get("/models")).json()["models"]]

    await http.post(MODELS, json=endpoint | {"supports_tools": False})
    await http.put(f"{MODELS}/added", json=endpoint | {"display_name": "Renamed"})
    assert await shown() == [True, False]
    await http.put(f"{MODELS}/added", json=endpoint | {"supports_tools": True})
    assert await shown() == [True, True]


async def test_a_trial_says_why_it_failed_and_saves_nothing(server, http, model, endpoint):
    before = server.config_file.read_text()
    chatty = (await http.post(f"{MODELS}/test", json=endpoint)).json()
    assert (chatty["ok"], chatty["error"], "may only chat" in chatty["warnings"][0]) == (True, None, True)
    model.by_model["refusing"] = Reply("Incorrect API key: sk-typed-in", status=401)
    failed = (await http.post(f"{MODELS}/test", json=endpoint | {"model": "refusing"})).json()
    assert (failed["ok"], failed["code"], "401" in failed["details"]) == (False, "model_auth", True)
    assert "sk-typed-in" not in str(failed)
    assert server.config_file.read_text() == before


@pytest.mark.parametrize(
    "change",
    [
        {"api_key": "$PATH"},
        {"model": "two\nlines"},
        {"base_url": "not an address"},
        {"base_url": None},
        {"provider": "openai", "api_key": None},
    ],
)
async def test_bad_input_saves_nothing(server, http, endpoint, change):
    before = server.config_file.read_text()
    assert (await http.post(MODELS, json=endpoint | change)).status_code == 422
    assert server.config_file.read_text() == before


async def test_a_broken_file_is_left_alone(server, http, endpoint):
    server.config_file.write_text("models: [")
    assert (await http.post(MODELS, json=endpoint)).status_code == 409
    assert server.config_file.read_text() == "models: ["


@pytest.mark.slow
@pytest.mark.sqlite_only
async def test_every_provider_can_be_saved_with_no_file_yet(own_server):
    server = own_server(None).start()
    async with await server.http() as http:
        servers = {"kept": {"command": "uvx", "enabled": False}}
        assert (await http.put("/mcp/config", json={"mcp_servers": servers})).is_success
        providers = ["anthropic", "deepseek", "ollama", "openai"]
        bodies = [{"provider": name, "model": f"{name}/one", "api_key": "sk-x"} for name in providers]
        answers = await asyncio.gather(*(http.post(MODELS, json=body) for body in bodies))
        assert [answer.text for answer in answers if answer.is_error] == []
        assert sorted(model["provider"] for model in (await http.get(MODELS)).json()["models"]) == providers
        assert (await http.delete(f"{MODELS}/openai%2Fone")).status_code == 204
        assert (await http.get("/mcp/config")).json()["mcp_servers"].keys() == {"kept"}
    assert (server.home / "config.yaml").stat().st_mode & 0o777 == 0o600
