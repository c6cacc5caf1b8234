"""Crons on the wire."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, model_validator

from sika.api.schemas.common import Body, Paging
from sika.api.schemas.runs import RunSettings
from sika.storage.records import Json


def _in_utc(moment: datetime) -> datetime:
    if not 2000 <= moment.year <= 9000:
        raise ValueError("expected a year from 2000 to 9000")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


class CronPatch(RunSettings):
    schedule: str = Field(default="", max_length=200, examples=["0 9 * * MON-FRI"])
    timezone: str = Field(default="UTC", max_length=100)
    end_time: Annotated[datetime, AfterValidator(_in_utc)] | None = None
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        """A null `end_time` takes the end away."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key == "end_time"}


class CronCreate(CronPatch):
    schedule: str = Field(max_length=200, examples=["0 9 * * MON-FRI"])


class CronFilter(Body):
    assistant_id: str | None = None
    thread_id: str | None = None
    enabled: bool | None = None
    metadata: Json | None = None


SortField = Literal[
    "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
]


class CronSearch(CronFilter, Paging):
    sort_by: SortField = "created_at"
    select: (
        list[
            Literal[
                SortField,
                "schedule",
                "timezone",
                "user_id",
                "payload",
                "metadata",
                "now",
                "on_run_completed",
                "enabled",
            ]
        ]
        | None
    ) = None


class CronOut(BaseModel):
    cron_id: str
    assistant_id: str
    thread_id: str | None
    user_id: str
    schedule: str
    timezone: str
    payload: Json
    metadata: Json
    enabled: bool
    on_run_completed: str | None
    next_run_date: datetime | None
    end_time: datetime | None
    last_error: str | None = Field(description="Why the last tick started no run.")
    now: datetime
    created_at: datetime
    updated_at: datetime
