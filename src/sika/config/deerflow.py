"""Rewrites DeerFlow's config.yaml and environment variables as ours. docs/deerflow.md describes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, TypeVar

from sika.config.channels import CHANNEL_NAMES
from sika.config.section import RawSettings
from sika.config.settings import Settings, WebFetchSettings, WebSearchSettings
from sika.errors import SettingError, spell_key

T = TypeVar("T")
Environment = Mapping[str, str]
Key = tuple[str | int, ...]
Source = Key | str  # a key of the file, or the name of an environment variable


@dataclass(frozen=True)
class _Model:
    """A DeerFlow model class. Our OpenAI-compatible class serves each, and keeps every kind of reasoning."""

    variables: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    needs: tuple[str, ...] = ("base_url",)


@dataclass(frozen=True)
class _Tool:
    name: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Sandbox:
    is_container: bool


# It needs a key of its own, since the class would otherwise send OPENAI_API_KEY to DeepSeek.
_DEEPSEEK = _Model(
    variables={"base_url": "DEEPSEEK_API_BASE", "api_key": "DEEPSEEK_API_KEY"},
    defaults={"base_url": "https://api.deepseek.com/v1", "output_limit_field": "max_tokens"},
    needs=("api_key",),
)
_FILE_TOOLS = ("ls", "glob", "grep", "read_file", "write_file", "str_replace", "bash")

# The first pattern that matches counts. Whatever else begins with `deerflow.` is something we lack.
_CLASSES: dict[str, _Model | _Tool | _Sandbox] = {
    "deerflow.models.patched_openai:*": _Model(needs=()),
    "deerflow.models.patched_deepseek:*": _DEEPSEEK,
    "langchain_deepseek:ChatDeepSeek": _DEEPSEEK,
    "deerflow.models.patched_minimax:*": _Model(),
    "deerflow.models.patched_mimo:*": _Model(),
    "deerflow.models.patched_stepfun:*": _Model(),
    "deerflow.models.vllm_provider:*": _Model(),
    "deerflow.models.mindie_provider:*": _Model(defaults={"disable_streaming": "tool_calling"}),
    **{f"deerflow.sandbox.tools:{name}_tool": _Tool(name) for name in _FILE_TOOLS},
    "deerflow.community.ddg_search.tools:web_search_tool": _Tool("web_search", {"provider": "ddgs"}),
    "deerflow.community.searxng.tools:web_search_tool": _Tool(
        "web_search", {"provider": "searxng", "base_url": "http://localhost:8088"}
    ),
    "deerflow.community.tavily.tools:web_search_tool": _Tool(
        "web_search", {"provider": "tavily"}, {"api_key": "TAVILY_API_KEY"}
    ),
    "deerflow.community.*:web_fetch_tool": _Tool("web_fetch"),
    "deerflow.sandbox.local*:LocalSandboxProvider": _Sandbox(is_container=False),
    "deerflow.community.aio_sandbox*:AioSandboxProvider": _Sandbox(is_container=True),
}

_MOVED_KEYS = {
    "subagents.timeout_seconds": "middleware.delegation.timeout_seconds",
    "subagents.max_total_per_run": "middleware.delegation.max_total",
    "loop_detection.enabled": "middleware.loop_detection.enabled",
    "loop_detection.warn_threshold": "middleware.loop_detection.warn_threshold",
    "loop_detection.hard_limit": "middleware.loop_detection.hard_limit",
    "tool_output.enabled": "middleware.tool_output.enabled",
    "tool_output.externalize_min_chars": "middleware.tool_output.max_chars",
    "llm_call.retry_max_attempts": "middleware.model_retry.max_attempts",
    "llm_call.retry_base_delay_ms": "middleware.model_retry.first_delay_seconds",
    "memory.backend_config.token_counting": "memory.token_counting",
    "memory.backend_config.max_facts": "memory.max_facts",
    "memory.backend_config.max_injection_tokens": "memory.max_injection_tokens",
}
_VARIABLES = {
    "AUTH_JWT_SECRET": "auth.jwt_secret",
    "AUTH_TRUSTED_PROXIES": "server.trusted_proxies",
    "GATEWAY_CORS_ORIGINS": "server.cors_origins",
    "GATEWAY_ENABLE_DOCS": "server.enable_docs",
    "DEER_FLOW_SKILLS_PATH": "skills.path",
    "DEER_FLOW_EXTENSIONS_CONFIG_PATH": "extensions_file",
    "DEER_FLOW_MCP_STDIO_COMMAND_ALLOWLIST": "mcp.allowed_commands",
}
_LIST_VARIABLES = ("AUTH_TRUSTED_PROXIES", "GATEWAY_CORS_ORIGINS", "DEER_FLOW_MCP_STDIO_COMMAND_ALLOWLIST")

# With these values, they ask for what Sika always does.
_ALWAYS_IN_EFFECT = {
    "token_usage.enabled": True,
    "safety_finish_reason.enabled": True,
    "agents_api.enabled": True,
    "channel_connections.enabled": True,
    "skills.container_path": "/mnt/skills",
}
_ZERO_MEANS_NO_LIMIT = (
    "sandbox.bash_output_max_chars",
    "sandbox.read_file_output_max_chars",
    "tool_output.externalize_min_chars",
    "stream_bridge.stream_ttl_seconds",
)
_NO_LIMIT = 10**7
_SAFEGUARDS = {
    "guardrails": "no policy checks tool calls; `middleware.approval` can make them wait for the user",
    "skill_scan": "the contents of a skill are not scanned",
}

_RENAMED_ARGUMENTS = {
    "gemini_api_key": "api_key",
    "openai_api_key": "api_key",
    "api_base": "base_url",
    "openai_api_base": "base_url",
    "read_timeout": "request_timeout",
}
# A model class would pass these on to the provider.
_UNSUPPORTED_ARGUMENTS = (
    "cumulative_stream_usage",
    "connect_timeout",
    "write_timeout",
    "pool_timeout",
    "request_admission",
)
# Unused keys that stand for something that users could do. The others tune what Sika does in its own way.
_FEATURES = (
    "models.* (*:*)", "tools.* (*:*)", "guardrails", "skill_scan", "acp_agents", "plugins", "skill_evolution",
    "input_polish", "mcp_tasks", "subagents.custom_agents", "subagents.agents", "sandbox.mounts",
    "sandbox.image",
)  # fmt: skip
_TOOL_ARGUMENTS = {"web_search": WebSearchSettings.model_fields, "web_fetch": WebFetchSettings.model_fields}


@dataclass
class Draft:
    """The config as plain values while it is being rewritten, and the source of each value that moved."""

    tree: RawSettings
    sources: dict[Key, Source] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def get(self, dotted: str) -> Any:
        node: Any = self.tree
        for part in dotted.split("."):
            node = node.get(part) if isinstance(node, dict) else None
        return node

    def set_default(self, dotted: str, value: Any, source: Source) -> bool:
        """Sets a key, unless the file does so itself. Returns whether it was set."""
        *sections, name = dotted.split(".")
        node = self.tree
        for section in sections:
            if node.get(section) is None:
                node[section] = {}
            if not isinstance(node := node[section], dict):
                return False
        if node.get(name) is not None:
            return False
        node[name], self.sources[_key_of(dotted)] = value, source
        return True

    def remove(self, dotted: str) -> None:
        """Removes a key, and any section that this leaves empty."""
        above, _, name = dotted.rpartition(".")
        section = self.get(above) if above else self.tree
        if isinstance(section, dict) and name in section:
            del section[name]
            if above and not section:
                self.remove(above)

    def mark_unused(self, key: Key) -> None:
        self.unused.append(spell_key(key))

    def source_of(self, key: Key) -> Source:
        """Returns where the operator wrote the value that is at `key` after the rewriting."""
        for length in range(len(key), 0, -1):
            if source := self.sources.get(key[:length]):
                return source if isinstance(source, str) else (*source, *key[length:])
        return key


def is_deerflow_config(tree: Any) -> bool:
    """Whether the file was written for DeerFlow, which forgives more than we do."""
    if not isinstance(tree, dict):
        return False
    lists = [found for name in ("models", "tools") if isinstance(found := tree.get(name), list)]
    entries = [tree.get("sandbox"), *(entry for found in lists for entry in found)]
    return "config_version" in tree or any(map(_uses_deerflow_class, entries))


def translate(tree: RawSettings, environment: Environment) -> Draft:
    """Rewrites the settings in Sika's terms. Whatever is malformed stays, for validation to report."""
    draft = Draft({name: value for name, value in tree.items() if value is not None})
    is_deerflow = is_deerflow_config(tree)
    _report_lost_safeguards(draft, environment)
    _translate_list(draft, "models", partial(_translate_model, draft, environment, is_deerflow))
    _translate_list(draft, "tools", lambda entry, _: _translate_tool(draft, environment, entry))
    _translate_sandbox(draft)
    _move_middlewares(draft)
    _adjust_values(draft)
    _move_keys(draft)
    _read_variables(draft, environment)
    if is_deerflow:
        _add_implicit_tools(draft)
        _keep_sign_on_off(draft)
        _report_closed_channels(draft)
    _withhold_denied_tools(draft)
    return draft


def lost_features(unused: list[str], settings: Settings) -> list[str]:
    """Picks the unused keys that ask for a feature, such as a model, a tool or a chat platform."""
    written = Draft(settings.model_dump()) if unused else Draft({})

    def is_lost(key: str) -> bool:
        value = written.get(key)
        if key.startswith("channels."):
            return isinstance(value, dict) and _is_on(value.get("enabled"))
        is_off = value in ({}, []) or (isinstance(value, dict) and not _is_on(value.get("enabled", True)))
        return not is_off and any(fnmatchcase(key, pattern) for pattern in _FEATURES)

    return [key for key in unused if is_lost(key)]


def _key_of(dotted: str) -> Key:
    return tuple(dotted.split("."))


def _uses_deerflow_class(entry: Any) -> bool:
    return isinstance(entry, dict) and str(entry.get("use")).startswith("deerflow.")


def _equivalent(entry: RawSettings, kind: type[T]) -> T | None:
    """Returns what stands in for the class that the entry uses, if that is of this `kind`."""
    path = str(entry.get("use"))
    found = next((ours for pattern, ours in _CLASSES.items() if fnmatchcase(path, pattern)), None)
    return found if isinstance(found, kind) else None


def _is_on(value: Any) -> bool:
    """Whether a value means true. It may have come from a variable, as text."""
    return str(value).strip().lower() in ("true", "yes", "on", "1")


def _translate_list(
    draft: Draft, section: str, rewrite: Callable[[RawSettings, Key], RawSettings | None]
) -> None:
    if not isinstance(entries := draft.get(section), list):
        return
    kept = draft.tree[section] = []
    for index, entry in enumerate(entries):
        ours = rewrite(entry, (section, index)) if isinstance(entry, dict) else entry
        if ours is None and entry is not None:
            draft.unused.append(f"{section}.{entry.get('name', index)} ({entry['use']})")
        else:
            draft.sources[section, len(kept)] = (section, index)
            kept.append(ours)


def _with_defaults(entry: RawSettings, ours: _Model | _Tool, environment: Environment) -> RawSettings:
    """Returns the entry without `use`, and with the values that DeerFlow's class would have assumed."""
    found = {name: environment.get(variable) for name, variable in ours.variables.items()}
    layers = (ours.defaults, found, entry)
    return {k: v for layer in layers for k, v in layer.items() if k != "use" and v not in (None, "")}


def _translate_model(
    draft: Draft, environment: Environment, is_deerflow: bool, entry: RawSettings, key: Key
) -> RawSettings | None:
    ours = _equivalent(entry, _Model)
    if not ours and _uses_deerflow_class(entry):
        return None
    for old, new in _RENAMED_ARGUMENTS.items():
        applies = old in entry and (ours or (is_deerflow and old == "gemini_api_key"))
        if applies and (value := entry.pop(old)):
            entry[new] = entry.get(new) or value
    for name in _UNSUPPORTED_ARGUMENTS if ours or is_deerflow else ():
        if entry.pop(name, None) is not None:
            draft.mark_unused(("models", str(entry.get("name")), name))
    if not ours:
        return entry
    entry = _with_defaults(entry, ours, environment)
    if missing := next((name for name in ours.needs if name not in entry), None):
        why = "its key would go to OpenAI" if missing == "base_url" else "it would be sent OpenAI's key"
        raise SettingError((*key, missing), f"this model needs one, or {why}")
    return entry


def _translate_tool(draft: Draft, environment: Environment, entry: RawSettings) -> RawSettings | None:
    if not _uses_deerflow_class(entry):
        return entry
    ours = _equivalent(entry, _Tool)
    # Of two tools with one name, DeerFlow takes the first.
    if not ours or ours.name in _tool_names(draft):
        return None
    if "timeout_s" in entry:
        entry.setdefault("timeout", entry.pop("timeout_s"))
    if entry.get("timeout") == -1:
        del entry["timeout"]
    entry = _with_defaults(entry, ours, environment) | {"name": ours.name}
    known = ("name", "group", *_TOOL_ARGUMENTS.get(ours.name, ()))
    for name in [name for name in entry if name not in known]:
        del entry[name]
        draft.mark_unused(("tools", ours.name, name))
    return entry


def _tool_names(draft: Draft) -> list[Any]:
    return [entry.get("name") for entry in draft.tree["tools"] if isinstance(entry, dict)]


def _add_implicit_tools(draft: Draft) -> None:
    """Adds the tools that DeerFlow's agent has without an entry."""
    if isinstance(tools := draft.get("tools"), list):
        tools += [{"name": name} for name in ("present_files", "task") if name not in _tool_names(draft)]


def _withhold_denied_tools(draft: Draft) -> None:
    """Removes the tools that `guardrails` denies, which is the part of an allow list that we can honour."""
    provider = str(draft.get("guardrails.provider.use"))
    if not (_is_on(draft.get("guardrails.enabled")) and provider.endswith(":AllowlistProvider")):
        return
    allowed, denied = (draft.get(f"guardrails.provider.config.{n}_tools") for n in ("allowed", "denied"))
    for name, value in (("allowed_tools", allowed), ("denied_tools", denied)):
        if not isinstance(value, list | None):
            raise SettingError(("guardrails", "provider", "config", name), "expected a list of tools")

    def is_denied(name: Any) -> bool:
        return name in (denied or ()) or (allowed is not None and name not in allowed)

    if draft.get("tools") is None:
        draft.tree["tools"] = [{"name": n} for n in (*_FILE_TOOLS, *_TOOL_ARGUMENTS, "present_files", "task")]
    if isinstance(tools := draft.get("tools"), list):
        sources = [draft.source_of(("tools", index)) for index in range(len(tools))]
        kept = [
            i for i, tool in enumerate(tools) if not (isinstance(tool, dict) and is_denied(tool.get("name")))
        ]
        draft.sources |= {("tools", new): sources[old] for new, old in enumerate(kept)}
        tools[:] = [tools[index] for index in kept]
    if is_denied("remember"):
        draft.set_default("memory.enabled", False, ("guardrails",))
    if is_denied("create_schedule"):
        draft.set_default("middleware.scheduling.enabled", False, ("guardrails",))
    if is_denied("task"):
        draft.set_default("middleware.delegation.enabled", False, ("guardrails",))
    draft.notices.append("The tools under `tools:` that `guardrails` denies are withheld, but no others.")


def _translate_sandbox(draft: Draft) -> None:
    sections = [s for name in ("sandbox", "middleware.sandbox") if isinstance(s := draft.get(name), dict)]
    for section in sections:
        ours = _equivalent(section, _Sandbox)
        if not (path := section.pop("use", None)) or (ours and not ours.is_container):
            continue
        for each in sections:
            each |= {"allow_host_bash": False} if ours else {"allow_host_bash": False, "enabled": False}
        draft.notices.append(
            "`sandbox.use` asks for a container, so `bash` runs in bubblewrap, or not at all."
            if ours
            else f"`bash` is withheld, since bubblewrap may isolate less than {path}. "
            "To accept it, remove `sandbox.use`."
        )


def _move_middlewares(draft: Draft) -> None:
    if not isinstance(paths := draft.get("extensions.middlewares"), list):
        return
    draft.set_default("middleware.custom", [], ("extensions", "middlewares"))
    if isinstance(custom := draft.get("middleware.custom"), list):
        for index, path in enumerate(paths):
            place = ("middleware", "custom", len(custom))
            draft.sources[place] = draft.sources[*place, "use"] = ("extensions", "middlewares", index)
            custom.append({"use": path})
        draft.remove("extensions.middlewares")


def _adjust_values(draft: Draft) -> None:
    for name in ("config_version", "tool_groups"):  # A group exists here by being named.
        draft.remove(name)
    for dotted, value in _ALWAYS_IN_EFFECT.items():
        if draft.get(dotted) == value:
            draft.remove(dotted)
    for dotted in _ZERO_MEANS_NO_LIMIT:
        if draft.get(dotted) in (0, "0"):
            draft.remove(dotted)
            draft.set_default(dotted, _NO_LIMIT, _key_of(dotted))
    if draft.get("database.backend") == "memory":
        draft.remove("database.backend")
        draft.notices.append("`database.backend: memory` is not offered, so conversations are kept on disk.")


def _move_keys(draft: Draft) -> None:
    for old, new in _MOVED_KEYS.items():
        value = draft.get(old)
        if old.endswith("_ms") and str(value).replace(".", "", 1).isdecimal():
            value = float(value) / 1000
        if value is None or draft.set_default(new, value, _key_of(old)):
            draft.remove(old)
    # What remains of a section that is partly used is listed key by key.
    sections = [old.rpartition(".")[0] for old in _MOVED_KEYS if not old.startswith("memory.")]
    for section in dict.fromkeys(sections):
        if isinstance(rest := draft.get(section), dict):
            draft.unused += [f"{section}.{name}" for name in rest]
            draft.remove(section)


def _read_variables(draft: Draft, environment: Environment) -> None:
    for variable, dotted in _VARIABLES.items():
        if text := environment.get(variable, "").strip():
            value = text.replace(",", " ").split() if variable in _LIST_VARIABLES else text
            draft.set_default(dotted, value, variable)


def _keep_sign_on_off(draft: Draft) -> None:
    """Defaults single sign-on to off, like DeerFlow. Ours would let in everyone whom the provider knows."""
    if draft.get("auth.oidc.providers") and draft.set_default("auth.oidc.enabled", False, ("auth", "oidc")):
        draft.notices.append("Single sign-on is off, as in DeerFlow, until `auth.oidc.enabled` is true.")


def _report_closed_channels(draft: Draft) -> None:
    """Warns of each channel without `allowed_users`, where DeerFlow's bot would answer everyone."""
    for name in CHANNEL_NAMES:
        if _is_on(draft.get(f"channels.{name}.enabled")) and not draft.get(f"channels.{name}.allowed_users"):
            notice = f"`channels.{name}` has no `allowed_users`, so only linked accounts are answered."
            draft.notices.append(notice)


def _report_lost_safeguards(draft: Draft, environment: Environment) -> None:
    for section, consequence in _SAFEGUARDS.items():
        if _is_on(draft.get(f"{section}.enabled")):
            draft.notices.append(f"`{section}` is switched on but NOT ENFORCED: {consequence}.")
    if _is_on(environment.get("DEER_FLOW_AUTH_DISABLED")):
        draft.notices.append("DEER_FLOW_AUTH_DISABLED is ignored. For no login, use `sika serve --no-auth`.")
