"""An edit of the config applies to the next request."""

import pytest
from support.chat import contents


async def model_names(http):
    return [model["name"] for model in (await http.get("/models")).json()["models"]]


async def test_models_tools_and_middleware_change_without_a_restart(server, chat, http, model):
    server.configure(
        models=[model.entry("other/v2"), model.entry()],
        tools=[{"name": "plus", "use": "support.tools:add"}],
        middleware={"custom": [{"use": "support.tools:Signature", "text": "Be brief."}]},
    )
    assert await model_names(http) == ["other/v2", "scripted"]
    assert (await http.get("/models/other/v2")).json()["model"] == "other/v2"
    script = model.script()
    await chat.say(script)
    (request,) = script.requests
    assert request["model"] == "other/v2"
    assert script.tools() == ["plus", "remember", "ask_clarification", "create_schedule"]
    assert request["messages"][0]["content"].startswith("Be brief.")


async def test_the_log_level_changes(server, http):
    applied = server.log.count("Applied the changed config")
    await http.get("/models")
    server.configure(log_level="ERROR")
    await http.get("/models")
    quiet = server.log.count("Applied the changed config")
    server.configure(log_level="debug")
    await http.get("/models")
    assert quiet - applied <= 1
    assert server.log.count("Applied the changed config") == quiet + 1


async def test_models_show_no_secret(http):
    for path in ("/models", "/models/scripted"):
        text = (await http.get(path)).text
        assert "scripted" in text
        assert "sk-test-secret" not in text
        assert "127.0.0.1" not in text


@pytest.mark.parametrize(
    ("text", "report"),
    [
        (
            "models:\n  - name: a\n    model: b\n    supports_vision: perhaps\n",
            "line 4: models[0].supports_vision",
        ),
        (
            "models:\n  - name: a\n    model: b\n    use: nowhere:Chat\n",
            "line 4: models.a.use: cannot import",
        ),
        (
            "log_level: info\ntools:\n  - {name: t, use: 'os:sep'}\n  - {name: u, use: 'os:nothing'}\n",
            "line 3: tools.t",
        ),
        (
            "models:\n  - {name: a, model: b, api_key: k,\n     base-url: x}\n",
            "line 3: models.a.base-url: unknown key",
        ),
        ("title: {model_name: gone}\n", "line 1: title.model_name"),
        ("models: [\nlog_level: info\n", "line 3"),
    ],
)
async def test_a_broken_edit_keeps_the_last_good_config_and_says_where(
    server, chat, http, model, text, report
):
    server.config_file.write_text(text)
    assert contents(await chat.say(model.script("Still here.")))[-1] == "Still here."
    error = (await http.get("/config/status")).json()["error"]
    assert f"{server.config_file}, {report}" in error
    assert server.log.count(error) == 1
    server.configure()
    assert (await http.get("/config/status")).json()["error"] is None


async def test_a_setting_that_needs_a_restart_says_so(server, http):
    server.configure(server={"enable_docs": False})
    assert (await http.get("/config/status")).json()["restart_required"] == ["server.enable_docs"]
    assert "only after a restart: server.enable_docs" in server.log


async def test_dotenv_is_followed_too(server, http, model):
    dotenv = server.folder / ".env"
    dotenv.write_text("MODEL_NAME=first\n")
    server.configure(models=[model.entry("$MODEL_NAME")])
    assert await model_names(http) == ["first"]
    dotenv.write_text("MODEL_NAME=other\n")
    assert await model_names(http) == ["other"]
    dotenv.unlink()


@pytest.mark.parametrize("place", ["context", "configurable"])
async def test_a_run_chooses_model_thinking_and_effort(server, chat, model, place):
    thinker = model.entry(
        "thinker",
        supports_thinking=True,
        supports_reasoning_effort=True,
        when_thinking_enabled={"extra_body": {"thinking": {"type": "enabled"}}},
    )
    server.configure(models=[model.entry(), thinker])

    async def request_with(**options):
        script = model.script()
        await chat.say(
            script, **({"context": options} if place == "context" else {"config": {place: options}})
        )
        return [script.requests[0].get(key) for key in ("model", "thinking", "reasoning_effort")]

    assert await request_with() == ["scripted", None, None]
    assert await request_with(model_name="thinker", reasoning_effort="high") == [
        "thinker",
        {"type": "enabled"},
        "high",
    ]
    assert await request_with(model_name="thinker", thinking_enabled=False) == [
        "thinker",
        {"type": "disabled"},
        None,
    ]


async def test_any_langchain_chat_model_works_as_it_is(server, chat, model):
    server.configure(models=[model.entry(use="langchain_openai.chat_models.base:BaseChatOpenAI")])
    assert contents(await chat.say(model.script("Plain.")))[-1] == "Plain."


@pytest.mark.parametrize("text", ["", "x: !!bool a"])
async def test_a_half_saved_or_unreadable_file_changes_nothing(server, http, text):
    await http.get("/models")
    server.config_file.write_text(text)
    assert await model_names(http) == ["scripted"]
    assert "config.yaml" in (await http.get("/config/status")).json()["error"]


async def test_a_corrected_tool_module_is_read_again(server, chat, http, model):
    for source in ("import sys; sys.exit('needs a key')", "def shout(): ..."):
        (server.folder / "my_tools.py").write_text(source)
        server.configure(tools=[{"name": "shout", "use": "my_tools:shout"}])
        assert "tools.shout" in (await http.get("/config/status")).json()["error"]
    (server.folder / "my_tools.py").write_text("def shout():\n    'Shout.'\n    return 'HEY'")
    server.configure(tools=[{"name": "shout", "use": "my_tools:shout"}])
    assert await chat.call(model, "shout") == "HEY"
