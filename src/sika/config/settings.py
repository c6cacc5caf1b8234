"""Every key of config.yaml, as one class for each section. `Settings`, at the end, is the whole file.

docs/configuration.md describes the keys, with docs/accounts.md for `auth:` and `limits:`, and
docs/operations.md for `metrics:`, `otel:` and `retention:`.
"""

from operator import attrgetter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    SecretStr,
    StringConstraints,
    model_validator,
)

from sika.config.authorization import AuthorizationSettings
from sika.config.channels import ChannelSettings
from sika.config.middleware import (
    MiddlewareSettings,
    SandboxSettings,
    SummarizationSettings,
    TitleSettings,
    UploadSettings,
)
from sika.config.section import MIB, Count, Name, Origin, Plugin, Seconds, Section
from sika.config.spending import Pricing, TokenBudgetSettings

MAX_ATTEMPTS = 99
_ALSO_AT_TOP_LEVEL = ("title", "summarization", "sandbox", "uploads")
_READ_AT_START = (
    "log_format",
    "otel",
    "server.enable_docs",
    "auth.jwt_secret",
    "graphs",
    "runs.per_process",
    "database",
    "stream_bridge",
)


def _web_address(text: str) -> str:
    AnyHttpUrl(text)
    return text  # As it was written, since providers compare addresses letter by letter.


def _refuse_bool(days: object) -> object:
    if isinstance(days, bool):  # `true` would pass for one day
        raise ValueError("give a number of days, or leave the key out")
    return days


MultitaskStrategy = Literal["reject", "interrupt", "rollback", "enqueue"]
LogFormat = Literal["text", "json"]
_LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())
]
_Days = Annotated[float, Field(gt=0, le=36_500), BeforeValidator(_refuse_bool)]
_Address = Annotated[str, AfterValidator(_web_address)]
_ProviderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
_Lowered = Annotated[str, AfterValidator(lambda text: text.strip().lower().removeprefix("@"))]


class ModelSettings(Plugin):
    name: Name
    use: Name = "langchain_openai:ChatOpenAI"
    model: Name
    display_name: str | None = None
    description: str | None = None
    served_by: Name | None = None
    context_window: Count | None = None
    prompt_caching: bool = True
    supports_tools: bool = True
    supports_vision: bool = False
    supports_thinking: bool = False
    supports_reasoning_effort: bool = False
    thinking: dict[str, Any] | None = None
    when_thinking_enabled: dict[str, Any] = {}
    when_thinking_disabled: dict[str, Any] | None = None
    pricing: Pricing | None = None


class ToolSettings(Plugin):
    name: Name
    use: Name | None = None
    group: str | None = None


class WebSearchSettings(Section):
    """The arguments of the built-in `web_search`, from its entry under `tools:`."""

    model_config = ConfigDict(extra="forbid")

    provider: Literal["ddgs", "searxng", "tavily"] = "ddgs"
    base_url: AnyHttpUrl | None = None
    api_key: SecretStr | None = None
    max_results: int = Field(default=5, ge=1, le=20)
    timeout: Seconds = 20

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.provider == "searxng" and not self.base_url:
            raise ValueError("SearXNG needs a `base_url`")
        if self.provider == "tavily" and not self.api_key:
            raise ValueError("Tavily needs an `api_key`")
        return self


class WebFetchSettings(Section):
    """The arguments of the built-in `web_fetch`, from its entry under `tools:`."""

    model_config = ConfigDict(extra="forbid")

    allowed_networks: list[IPvAnyNetwork] = []
    max_bytes: Count = 10 * MIB
    timeout: Seconds = 30


class ServerSettings(Section):
    enable_docs: bool = True
    public_url: Origin | None = None
    trusted_proxies: list[IPvAnyNetwork] = []
    cors_origins: list[Origin] = []
    max_body_bytes: Count = 10 * MIB
    heartbeat_seconds: Seconds = 5
    langgraph_defaults: bool = False


class ProviderSettings(Section):
    """One provider of single sign-on."""

    display_name: Name | None = None
    issuer: _Address
    client_id: Name
    client_secret: SecretStr | None = None
    redirect_uri: _Address | None = None
    scopes: list[Name] = ["openid", "email", "profile"]
    token_endpoint_auth_method: Literal["client_secret_post", "client_secret_basic", "none"] = (
        "client_secret_post"
    )
    allowed_email_domains: list[_Lowered] = []
    admin_emails: list[_Lowered] = []
    groups_claim: Name | None = None
    auto_create_users: bool = True
    require_verified_email: bool = True
    pkce_enabled: bool = True
    nonce_enabled: bool = True
    authorization_endpoint: _Address | None = None
    token_endpoint: _Address | None = None
    userinfo_endpoint: _Address | None = None
    jwks_uri: _Address | None = None


class OidcSettings(Section):
    enabled: bool = True
    frontend_base_url: Origin | None = None
    providers: dict[_ProviderName, ProviderSettings] = {}

    @property
    def offered(self) -> dict[str, ProviderSettings]:
        return self.providers if self.enabled else {}


class LocalSettings(Section):
    """Logging in with a password."""

    allow_registration: bool = False


class AuthSettings(Section):
    login_days: float = Field(default=7, gt=0, le=365)
    jwt_secret: SecretStr | None = Field(default=None, min_length=32)
    local: LocalSettings = LocalSettings()
    oidc: OidcSettings = OidcSettings()


class LimitSettings(Section):
    active_runs: Count = 1000
    queued_runs: Count = 1000
    open_streams: Count = 2000
    daily_tokens: Count | None = None
    disk_bytes: Count | None = None


class RunSettings(Section):
    multitask_strategy: MultitaskStrategy = "reject"
    timeout_seconds: Seconds = 3600
    max_attempts: int = Field(default=3, ge=1, le=MAX_ATTEMPTS)
    drain_seconds: float = Field(default=5, ge=0)
    sweep_seconds: Seconds = 15
    per_process: Count = 1000
    webhook_attempts: int = Field(default=8, ge=1, le=30)
    webhook_allowed_networks: list[IPvAnyNetwork] = []


class DatabaseSettings(Section):
    backend: Literal["sqlite", "postgres"] = "sqlite"
    postgres_url: SecretStr | None = None
    postgres_schema: str | None = None
    pool_size: int = Field(default=4, ge=1, le=100)
    stall_seconds: float = Field(default=10, ge=1, le=86_400)

    @model_validator(mode="after")
    def _require_url(self) -> Self:
        if self.backend == "postgres" and not self.postgres_url:
            raise ValueError("`backend: postgres` needs a `postgres_url`")
        return self


class StreamBridgeSettings(Section):
    type: Literal["memory", "redis"] = "memory"
    redis_url: SecretStr | None = None
    max_bytes: Count = 64 * MIB
    stream_ttl_seconds: Seconds = 120

    @model_validator(mode="after")
    def _require_url(self) -> Self:
        if self.type == "redis" and not self.redis_url:
            raise ValueError("`type: redis` needs a `redis_url`")
        return self


class SearchSettings(Section):
    by_meaning: bool = True
    model: Name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    base_url: _Address | None = None
    api_key: SecretStr | None = None


class ProjectSettings(Section):
    max_files: Count = 2000


class SharingSettings(Section):
    allow_public_links: bool = False
    max_links: Count = 20
    max_bytes: Count = 500 * MIB


class MemorySettings(Section):
    enabled: bool = True
    injection_enabled: bool = True
    max_facts: Count = 500
    max_injection_tokens: Count = 2000
    token_counting: Literal["char", "tiktoken"] = "char"


class SkillSettings(Section):
    path: Name = "skills"
    max_archive_bytes: Count = 50 * MIB
    max_unpacked_bytes: Count = 200 * MIB
    max_files: Count = 4096


class McpSettings(Section):
    allowed_commands: list[Name] = ["npx", "uvx"]
    session_init_timeout: Seconds = 60
    tool_call_timeout: Seconds = 300
    wait_seconds: float = Field(default=10, ge=0)
    api_wait_seconds: float = Field(default=25, ge=0)
    retry_seconds: Seconds = 30
    idle_seconds: Seconds = 600
    max_sessions: Count = 32


class SuggestionSettings(Section):
    enabled: bool = True
    max_suggestions: int = Field(default=3, ge=1, le=10)


class MetricSettings(Section):
    readers: list[Name] = []


class OtelSettings(Section):
    endpoint: AnyHttpUrl | None = None
    headers: dict[str, SecretStr] = {}
    service_name: Name = "sika"
    sample_ratio: float = Field(default=1, ge=0, le=1)


class RetentionSettings(Section):
    thread_days: _Days | None = None
    checkpoint_days: _Days | None = None


class Settings(Section):
    log_level: _LogLevel = "info"
    log_format: LogFormat = "text"
    metrics: MetricSettings = MetricSettings()
    otel: OtelSettings = OtelSettings()
    retention: RetentionSettings = RetentionSettings()
    models: list[ModelSettings] = []
    tools: list[ToolSettings] | None = None
    middleware: MiddlewareSettings = MiddlewareSettings()
    memory: MemorySettings = MemorySettings()
    search: SearchSettings = SearchSettings()
    projects: ProjectSettings = ProjectSettings()
    sharing: SharingSettings = SharingSettings()
    skills: SkillSettings = SkillSettings()
    mcp: McpSettings = McpSettings()
    channels: ChannelSettings = ChannelSettings()
    extensions_file: Name | None = None
    suggestions: SuggestionSettings = SuggestionSettings()
    graphs: Name | None = None
    max_recursion_limit: Count = 1000
    server: ServerSettings = ServerSettings()
    auth: AuthSettings = AuthSettings()
    authorization: AuthorizationSettings = AuthorizationSettings()
    limits: LimitSettings = LimitSettings()
    token_budget: TokenBudgetSettings = TokenBudgetSettings()
    runs: RunSettings = RunSettings()
    database: DatabaseSettings = DatabaseSettings()
    stream_bridge: StreamBridgeSettings = StreamBridgeSettings()

    # Where DeerFlow has them. Read them from `middleware`, which `with_middleware_merged` fills in.
    title: TitleSettings | None = None
    summarization: SummarizationSettings | None = None
    sandbox: SandboxSettings | None = None
    uploads: UploadSettings | None = None

    @property
    def is_cluster(self) -> bool:
        return self.stream_bridge.type == "redis"

    @property
    def default_strategy(self) -> MultitaskStrategy:
        """For a run that names none. One that the file names wins over LangGraph's default."""
        is_chosen = "multitask_strategy" in self.runs.model_fields_set
        return "enqueue" if self.server.langgraph_defaults and not is_chosen else self.runs.multitask_strategy

    @model_validator(mode="after")
    def _require_postgres_for_redis(self) -> Self:
        if self.is_cluster and self.database.backend != "postgres":
            raise ValueError(
                "Redis joins several processes, and SQLite serves only one. "
                "Set `database.backend: postgres`, or `stream_bridge.type: memory`"
            )
        return self

    def with_middleware_merged(self) -> Self:
        """Returns a copy in which DeerFlow's top-level sections fill in what `middleware` does not set."""
        merged = {}
        for name in _ALSO_AT_TOP_LEVEL:
            if top_level := getattr(self, name):
                own = getattr(self.middleware, name)
                overrides = {key: getattr(own, key) for key in own.model_fields_set}
                merged[name] = top_level.model_copy(update=overrides)
        return self.model_copy(update={"middleware": self.middleware.model_copy(update=merged)})

    def needs_restart_since(self, started: Self) -> list[str]:
        """Returns the keys that are read only at start, and differ from what the server started with."""
        return [key for key in _READ_AT_START if attrgetter(key)(self) != attrgetter(key)(started)]
