"""Runs on a schedule."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import AfterValidator, BaseModel, Field, model_validator

from sika.api.dependencies import Caller, Services, Sika, ThreadId
from sika.api.responses import JsonResponse
from sika.api.routing import LangGraphRoute, new_router
from sika.api.schemas.common import Body, Paging, selected, shown
from sika.api.schemas.runs import RunSettings
from sika.storage.records import Cron, Json, RunSummary, now

router = new_router("crons", route_class=LangGraphRoute)

_CLEARABLE = ("end_time", "deliver_to")

SortField = Literal[
    "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
]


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
    deliver_to: str | None = Field(
        default=None,
        pattern=r"^[\w-]{1,100}$",
        description="The id of one of the caller's chat connections, which is sent each result.",
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        """A null `end_time` takes the end away, and a null `deliver_to` the delivery."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key in _CLEARABLE}


class CronCreate(CronPatch):
    schedule: str = Field(max_length=200, examples=["0 9 * * MON-FRI"])


class CronTiming(Body):
    schedule: str = Field(max_length=200, examples=["0 9 * * MON-FRI"])
    timezone: str = Field(default="UTC", max_length=100)


class CronPreview(BaseModel):
    next_run_date: datetime


class CronFilter(Body):
    assistant_id: str | None = None
    thread_id: str | None = None
    enabled: bool | None = None
    metadata: Json | None = None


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
                "deliver_to",
            ]
        ]
        | None
    ) = None


class DeliveryError(BaseModel):
    code: str
    message: str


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
    last_error: str | None = Field(description="Why the last tick started no run, or why it was paused.")
    last_error_code: str | None
    last_error_params: Json | None
    last_run: RunSummary | None = Field(description="The run that it started last, while that is kept.")
    deliver_to: str | None
    delivery_error: DeliveryError | None = Field(description="Why the last result was not sent to the chat.")
    now: datetime
    created_at: datetime
    updated_at: datetime


async def _shown(sika: Services, crons: list[Cron]) -> list[Json]:
    last_runs = await sika.schedules.last_runs(crons)
    return [
        shown(cron, CronOut, user_id=cron.owner_id, now=now(), last_run=last_runs.get(cron.cron_id))
        for cron in crons
    ]


async def _answer(sika: Services, cron: Cron) -> Response:
    return JsonResponse((await _shown(sika, [cron]))[0])


@router.post("/runs/crons", response_model=CronOut)
async def create_cron(body: CronCreate, caller: Caller, sika: Sika) -> Response:
    """Each run gets a new thread, which stays only with `on_run_completed: keep`."""
    sent = body.model_dump(exclude_defaults=True)
    return await _answer(sika, await sika.schedules.create(caller, None, sent, CronCreate.model_validate))


@router.post("/threads/{thread_id}/runs/crons", response_model=CronOut)
async def create_thread_cron(thread_id: ThreadId, body: CronCreate, caller: Caller, sika: Sika) -> Response:
    sent = body.model_dump(exclude_defaults=True)
    return await _answer(
        sika, await sika.schedules.create(caller, thread_id, sent, CronCreate.model_validate)
    )


@router.post("/runs/crons/preview")
async def preview_cron(body: CronTiming, sika: Sika) -> CronPreview:
    """Says when a cron with this schedule would first run, or refuses it as saving it would."""
    return CronPreview(next_run_date=await sika.schedules.preview(body.schedule, body.timezone))


@router.post("/runs/crons/search", response_model=list[CronOut])
async def search_crons(body: CronSearch, caller: Caller, sika: Sika) -> Response:
    found = await sika.schedules.search(caller, body.model_dump(), body.page())
    return JsonResponse([selected(cron, body.select) for cron in await _shown(sika, found)])


@router.post("/runs/crons/count")
async def count_crons(body: CronFilter, caller: Caller, sika: Sika) -> int:
    return await sika.schedules.count(caller, body.model_dump())


@router.get("/runs/crons/{cron_id}", response_model=CronOut)
async def get_cron(cron_id: str, caller: Caller, sika: Sika) -> Response:
    return await _answer(sika, await sika.schedules.get(caller, cron_id))


@router.patch("/runs/crons/{cron_id}", response_model=CronOut)
async def update_cron(cron_id: str, body: CronPatch, caller: Caller, sika: Sika) -> Response:
    sent = body.model_dump(exclude_unset=True)
    return await _answer(sika, await sika.schedules.update(caller, cron_id, sent, CronPatch.model_validate))


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete_cron(cron_id: str, caller: Caller, sika: Sika) -> None:
    await sika.schedules.delete(caller, cron_id)
