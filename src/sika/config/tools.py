"""What the built-in tools take in their entries under `tools:`."""

from typing import Literal, Self

from pydantic import AnyHttpUrl, ConfigDict, Field, IPvAnyNetwork, SecretStr, model_validator

from sika.config.section import MIB, Count, Seconds, Section


class WebSearchSettings(Section):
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
    model_config = ConfigDict(extra="forbid")

    allowed_networks: list[IPvAnyNetwork] = []
    max_bytes: Count = 10 * MIB
    timeout: Seconds = 30
