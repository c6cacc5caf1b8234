"""DeerFlow's config.yaml and environment variables."""

import os

import pytest
from support.deerflow import CONTAINER, LOCAL, THEIRS
from support.server import clean_environment

from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.errors import SetupError

DEEPSEEK = "patched_deepseek:PatchedChatDeepSeek"
DUCKDUCKGO = "ddg_search.tools"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, **variables):
        house = {"HOUSE_URL": "http://house.test/v1", "HOUSE_KEY": "house-key"}
        monkeypatch.setattr(os, "environ", clean_environment(**house, **variables))
        (tmp_path / "config.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return LiveConfig(Locations.find())

    return load


def line_of(text):
    return THEIRS[: THEIRS.index(text)].count("\n") + 1


def tools(config):
    return {tool.name: tool.arguments for tool in config.settings.tools}


def test_their_channels_are_read_and_one_that_answered_everyone_is_named(load):
    config = load(
        THEIRS + "channels:\n  langgraph_url: http://localhost:8001/api\n"
        "  session: {assistant_id: lead_agent, context: {is_plan_mode: no, thinking_enabled: yes}}\n"
        "  slack: {enabled: true, bot_token: b, app_token: a, allowed_users: []}\n"
        "  telegram:\n    enabled: true\n    bot_token: t\n    allowed_users: [123]\n"
        "    rich_messages: true\n"
        "    session: {users: {123: {assistant_id: vip, context: {is_plan_mode: yes}}}}\n"
    )
    channels = config.settings.channels
    assert channels.telegram.allowed_users == ["123"]
    own = channels.run_defaults("telegram", "123")
    assert (own.assistant_id, own.context) == ("vip", {"is_plan_mode": True, "thinking_enabled": True})
    assert channels.run_defaults("slack", "123").assistant_id == "lead_agent"
    unused = [key for key in config.unknown_keys if key.startswith("channels")]
    assert unused == ["channels.langgraph_url", "channels.telegram.rich_messages"]
    assert [notice.split()[0] for notice in config.notices if "linked" in notice] == ["`channels.slack`"]


def test_keys_move_to_where_we_have_the_feature(load):
    config = load(THEIRS.replace("counting: char", "counting: tiktoken"))
    ours = config.settings.middleware
    assert (ours.delegation.timeout_seconds, ours.delegation.max_total) == (240, 4)
    assert (ours.loop_detection.warn_threshold, ours.loop_detection.hard_limit) == (4, 8)
    assert (ours.model_retry.max_attempts, ours.model_retry.first_delay_seconds) == (2, 0.25)
    assert (ours.tool_output.max_chars, ours.title.max_words) == (6000, 4)
    assert ours.sandbox.read_file_output_max_chars >= 10**7
    assert config.settings.memory.token_counting == "tiktoken"
    assert tools(config)["web_fetch"] == {"timeout": 12}

    both = load(THEIRS + "middleware:\n  delegation: {max_total: 9}\n")
    assert both.settings.middleware.delegation.max_total == 9
    assert "subagents.max_total_per_run" in both.unknown_keys


async def test_all_that_we_lack_is_in_one_warning_with_the_gravest_first(load, caplog, tmp_path):
    text = THEIRS.replace("enabled: false", "enabled: true") + (
        "run: 1\nguardrails: {enabled: true}\ninput_polish: {enabled: false}\nacp_agents: {coder: {}}\n"
        "channels: {wecom: {enabled: false}, discord: {enabled: true}}\n"
    )
    config = load(text)
    assert [key.partition(" ")[0] for key in config.unknown_keys] == [
        *("models.subscription", "tools.image_search", "skill_scan", "guardrails", "acp_agents"),
        *("channels.discord", "models.rack.pool_timeout", "tools.web_search.region", "tools.web_fetch.token"),
        *("tools.grep.max_results", "subagents.max_turns", "run", "input_polish"),
        *("channels.wecom", "sandbox.ls_output_max_chars"),
    ]
    (warning,) = caplog.messages
    guardrails, scan, lost, others = warning.split("\n  ")
    assert guardrails.startswith("`guardrails` is switched on but NOT ENFORCED")
    assert scan.startswith("`skill_scan` is switched on but NOT ENFORCED")
    assert lost.endswith(f"asks for features that Sika lacks: {', '.join(config.unknown_keys[:6])}")
    assert others.endswith(f"has keys that Sika does not use: {', '.join(config.unknown_keys[6:])}")
    assert "rendering-key" not in warning

    (tmp_path / "config.yaml").write_text(text.replace("max_words: 4", "max_words: 5"))
    await config.refresh()
    assert config.settings.middleware.title.max_words == 5
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == [warning]
    assert load(THEIRS).notices == []


@pytest.mark.parametrize(
    ("policy", "left"),
    [
        ("denied_tools: [bash, task]", {"web_search", "web_fetch", "grep", "present_files"}),
        ("allowed_tools: [grep]", {"grep"}),
    ],
)
def test_tools_that_a_guardrail_denied_are_withheld(load, policy, left):
    provider = f"{{use: 'deerflow.guardrails.builtin:AllowlistProvider', config: {{{policy}}}}}"
    config = load(f"{THEIRS}guardrails:\n  enabled: true\n  provider: {provider}\n")
    assert tools(config).keys() == left
    assert not config.settings.middleware.delegation.enabled


@pytest.mark.parametrize("address", ["", "api_base:", "base_url: ''"])
def test_no_key_goes_to_another_provider(load, address):
    text = THEIRS.replace("api_base: $HOUSE_URL", address)
    assert load(text).settings.models[0].arguments["base_url"] == "https://api.deepseek.com/v1"
    with pytest.raises(SetupError, match=r"models\[0\].base_url: .* would go to OpenAI"):
        load(text.replace(DEEPSEEK, "patched_minimax:PatchedChatMiniMax"))

    keyless = text.replace("api_key: $HOUSE_KEY", "")
    assert load(keyless, DEEPSEEK_API_KEY="own").settings.models[0].arguments["api_key"] == "own"
    with pytest.raises(SetupError, match=r"line 7: models\[0\].api_key"):
        load(keyless, OPENAI_API_KEY="not for them")


def test_search_providers(load):
    def search(module):
        return tools(load(THEIRS.replace(DUCKDUCKGO, module), TAVILY_API_KEY="key")).get("web_search")

    assert search(DUCKDUCKGO) == {"provider": "ddgs", "max_results": 7}
    assert search("tavily.tools") == {"provider": "tavily", "api_key": "key", "max_results": 7}
    assert search("searxng.tools")["provider"] == "searxng"
    assert search("serper.tools") is None


@pytest.mark.parametrize(
    ("provider", "has_shell", "on_host"),
    [(LOCAL, True, True), (CONTAINER, True, False), ("our_own.vms:Provider", False, False)],
)
def test_the_sandbox_is_never_weaker_than_was_asked_for(load, provider, has_shell, on_host):
    text = THEIRS.replace(LOCAL, provider) + "middleware:\n  sandbox: {allow_host_bash: true}\n"
    sandbox = load(text).settings.middleware.sandbox
    assert (sandbox.enabled, sandbox.allow_host_bash) == (has_shell, on_host)


def test_a_block_that_was_switched_on_below_replaces_the_one_above(load):
    assert not load(f"{THEIRS}sandbox:\n  use: {CONTAINER}\n").settings.middleware.sandbox.allow_host_bash


def test_sign_on_that_was_off_stays_off(load):
    text = THEIRS + "auth:\n  oidc:\n    providers:\n      work: {issuer: 'https://id.test', client_id: a}\n"
    assert not load(text).settings.auth.oidc.offered
    assert load(text + "    enabled: true\n").settings.auth.oidc.offered


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("max_total_per_run: 4", "max_total_per_run: lots", "subagents.max_total_per_run"),
        ("retry_base_delay_ms: 250", "retry_base_delay_ms: soon", "llm_call.retry_base_delay_ms"),
        ("token_counting: char", "token_counting: words", "memory.backend_config.token_counting"),
        ("model: rack-coder", "model: []", "models[2].model"),
        ("group: files", "group: []", "tools[3].group"),
        ("log_level: info", "middleware: {aproval: {}}", "middleware.aproval: unknown key"),
    ],
)
def test_a_mistake_is_named_as_their_file_spells_it(load, old, new, key):
    with pytest.raises(SetupError) as raised:
        load(THEIRS.replace(old, new))
    assert f"config.yaml, line {line_of(old)}: {key}" in str(raised.value)


def test_their_variables_fill_in_what_the_file_leaves_open(load):
    variables = {
        "AUTH_JWT_SECRET": "s" * 32,
        "AUTH_TRUSTED_PROXIES": "10.0.0.0/8, ::1,",
        "GATEWAY_CORS_ORIGINS": "https://a.test/,https://b.test",
        "GATEWAY_ENABLE_DOCS": "false",
        "DEER_FLOW_SKILLS_PATH": "/srv/skills",
        "DEER_FLOW_MCP_STDIO_COMMAND_ALLOWLIST": "uvx, docker",
    }
    settings = load(THEIRS + "server: {enable_docs: true}\n", **variables).settings
    assert settings.auth.jwt_secret.get_secret_value() == "s" * 32
    assert [*map(str, settings.server.trusted_proxies)] == ["10.0.0.0/8", "::1/128"]
    assert settings.server.cors_origins == ["https://a.test", "https://b.test"]
    assert (settings.server.enable_docs, settings.skills.path) == (True, "/srv/skills")
    assert settings.mcp.allowed_commands == ["uvx", "docker"]
    with pytest.raises(SetupError, match=r"^The variable GATEWAY_CORS_ORIGINS: list each origin"):
        load(THEIRS, GATEWAY_CORS_ORIGINS="*")


@pytest.mark.parametrize(
    "saved",
    [
        THEIRS.replace("\n", "\r\n").encode("utf-8-sig"),
        THEIRS + "uploads:\n  # max_files: 3\nextensions:\ndatabase:\nauth:\n",
        f"---\n{THEIRS}",
    ],
    ids=["from Windows", "empty sections", "document marker"],
)
def test_the_same_settings_however_their_file_was_saved(load, saved):
    assert load(saved).settings.model_dump() == load(THEIRS).settings.model_dump()
