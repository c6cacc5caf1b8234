"""Every key of config.yaml. docs/configuration.md describes them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic import AnyHttpUrl as Url

MIB = 1024 * 1024
MAX_ATTEMPTS = 99

MultitaskStrategy = Literal["reject", "interrupt", "rollback", "enqueue"]
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=10**7)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        """A key with nothing after it is what remains when its entries are commented out."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class Plugin(Section):
    """An entry whose other keys are handed to the class or function that it names."""

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class ModelSettings(Plugin):
    name: Name
    use: Name = "langchain_openai:ChatOpenAI"
    model: Name
    display_name: str | None = None
    description: str | None = None
    context_window: Count | None = None
    supports_vision: bool = False
    supports_thinking: bool = False
    supports_reasoning_effort: bool = False
    thinking: dict[str, Any] | None = None
    when_thinking_enabled: dict[str, Any] = {}
    when_thinking_disabled: dict[str, Any] | None = None
    pricing: dict[str, Any] | None = None


class ToolSettings(Plugin):
    name: Name
    use: Name | None = None
    group: str | None = None


class CustomMiddlewareSettings(Plugin):
    use: Name
    enabled: bool = True


class MiddlewareSettings(Section):
    custom: list[CustomMiddlewareSettings] = []


def _origin(text: str) -> str:
    if "*" in text:
        raise ValueError("list each origin; a wildcard is not allowed")
    url = Url(text)
    if url.path != "/" or url.query:
        raise ValueError("an origin is a scheme, a host and a port, with no path")
    return str(url).removesuffix("/")


class ServerSettings(Section):
    enable_docs: bool = True
    cors_origins: list[Annotated[str, AfterValidator(_origin)]] = []
    max_body_bytes: Count = 10 * MIB
    heartbeat_seconds: Seconds = 5


class RunSettings(Section):
    multitask_strategy: MultitaskStrategy = "reject"
    timeout_seconds: Seconds = 3600
    max_attempts: int = Field(default=3, ge=1, le=MAX_ATTEMPTS)
    drain_seconds: float = Field(default=5, ge=0)
    sweep_seconds: Seconds = 15


class DatabaseSettings(Section):
    backend: Literal["sqlite"] = "sqlite"
    pool_size: int = Field(default=4, ge=1, le=100)


class StreamBridgeSettings(Section):
    type: Literal["memory"] = "memory"
    max_bytes: Count = 64 * MIB
    stream_ttl_seconds: Seconds = 120


LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())
]


class Settings(Section):
    log_level: LogLevel = "info"
    models: list[ModelSettings] = []
    tools: list[ToolSettings] | None = None
    middleware: MiddlewareSettings = MiddlewareSettings()
    max_recursion_limit: Count = 1000
    server: ServerSettings = ServerSettings()
    runs: RunSettings = RunSettings()
    database: DatabaseSettings = DatabaseSettings()
    stream_bridge: StreamBridgeSettings = StreamBridgeSettings()

    def needs_restart_since(self, started: Self) -> list[str]:
        """The keys, among those read only at start, that differ from what the server started with."""
        changed = {
            "server.enable_docs": self.server.enable_docs != started.server.enable_docs,
            "database": self.database != started.database,
            "stream_bridge": self.stream_bridge != started.stream_bridge,
        }
        return [key for key, differs in changed.items() if differs]
