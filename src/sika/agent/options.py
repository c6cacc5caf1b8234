"""What a run may ask of the lead agent, in `context` or `config.configurable`. Assistants store the same."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sika.errors import InvalidInputError, spell_key


class Sampling(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1, le=10**7)


class RunOptions(BaseModel):
    model_config = ConfigDict(strict=True)

    model_name: str | None = None
    thinking_enabled: bool | None = None
    reasoning_effort: str | None = None
    model_settings: Sampling | None = None
    soul: str | None = Field(default=None, max_length=100_000, description="Added to the system prompt.")
    tool_groups: list[str] | None = Field(default=None, max_length=200, description="Null for all.")
    skills: list[str] | None = Field(default=None, max_length=1000, description="Null for all.")
    is_plan_mode: bool | None = None
    subagent_enabled: bool | None = None
    max_concurrent_subagents: int | None = Field(default=None, ge=1)
    max_total_subagents: int | None = Field(default=None, ge=1)


def check_types(options: Mapping[str, Any]) -> None:
    try:
        RunOptions.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInputError(spell_key(first["loc"]), first["msg"]) from None
