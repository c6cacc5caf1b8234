"""The settings that docs/operations.md describes."""

from typing import Annotated

from pydantic import AnyHttpUrl, BeforeValidator, Field, SecretStr

from sika.config.section import Name, Section


def _not_a_switch(days: object) -> object:
    if isinstance(days, bool):  # `true` would pass for one day
        raise ValueError("give a number of days, or leave the key out")
    return days


Days = Annotated[float, Field(gt=0, le=36_500), BeforeValidator(_not_a_switch)]


class MetricSettings(Section):
    readers: list[Name] = []


class OtelSettings(Section):
    endpoint: AnyHttpUrl | None = None
    headers: dict[str, SecretStr] = {}
    service_name: Name = "sika"
    sample_ratio: float = Field(default=1, ge=0, le=1)


class RetentionSettings(Section):
    thread_days: Days | None = None
    checkpoint_days: Days | None = None
