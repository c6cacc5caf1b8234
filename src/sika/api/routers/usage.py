"""The tokens, money and disk that threads and users have used. Each run's own are on the run."""

import asyncio
from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from sika.api.authentication import AUTH_ROUTES
from sika.api.dependencies import Caller, Services, Sika, ThreadId
from sika.api.routing import new_router
from sika.api.schemas.runs import TokenTotals, token_totals, tokens_by_caller
from sika.api.usage_csv import as_csv
from sika.models.prices import BILLION
from sika.services.spending import MonthReport
from sika.storage.records import Json, combined_usage, now, total_usage

router = new_router("usage")


class ThreadUsage(TokenTotals):
    thread_id: str
    total_runs: int
    by_model: dict[str, dict[str, int]]
    by_caller: dict[str, int]


class ModelUsage(BaseModel):
    user_id: str
    email: str
    is_deleted: bool = Field(description="Whether the user has been deleted.")
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    estimated_calls: int
    cost: float | None = Field(description="Null for calls with no known price.")
    currency: str | None


class DayUsage(ModelUsage):
    day: str
    unlisted_tokens: int | None = Field(
        default=None,
        description="In a user's own usage: the part that none of their listed runs accounts for, such as "
        "follow-up suggestions and deleted runs.",
    )


class UsageByDay(BaseModel):
    usage: list[DayUsage]
    daily_limit: int | None


class MonthUsage(BaseModel):
    month: str
    usage: list[ModelUsage] = Field(description="A row for each user, model and currency.")
    months: list[str] = Field(description="Those in which anything was spent, oldest first.")


class DiskUsage(BaseModel):
    used_bytes: int | None = Field(description="Null if there is no limit.")
    limit_bytes: int | None


Days = Annotated[int, Query(ge=1, le=366)]
Month = Annotated[
    str | None, Query(pattern=r"^[0-9]{4}-(0[1-9]|1[0-2])$", description="Like 2026-01. By default this one.")
]
_CSV: Json = {"response_class": Response, "responses": {200: {"content": {"text/csv": {}}}}}


def _shown(row: Json) -> Json:
    cost = row["cost"] / BILLION if row["currency"] else None
    return row | {"user_id": row["owner_id"], "cost": cost, "currency": row["currency"] or None}


def _by_day(sika: Services, rows: list[Json]) -> UsageByDay:
    return UsageByDay(
        usage=[DayUsage(**_shown(row)) for row in rows], daily_limit=sika.config.settings.limits.daily_tokens
    )


def _or_this(month: str | None) -> str:
    return month or f"{now():%Y-%m}"


def _by_model(report: MonthReport) -> MonthUsage:
    rows = [ModelUsage(**_shown(row)) for row in report.totals]
    return MonthUsage(month=report.month, usage=rows, months=report.months)


async def _download(report: MonthReport) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="sika-usage-{report.month}.csv"'}
    return Response(await asyncio.to_thread(as_csv, report.days), media_type="text/csv", headers=headers)


@router.get(f"{AUTH_ROUTES}/me/usage")
async def own_usage(caller: Caller, sika: Sika, days: Days = 30) -> UsageByDay:
    return _by_day(sika, await sika.spending.last_days(caller, days))


@router.get(f"{AUTH_ROUTES}/usage")
async def usage_of_everyone(caller: Caller, sika: Sika, days: Days = 30) -> UsageByDay:
    return _by_day(sika, await sika.spending.last_days(caller, days, of_everyone=True))


@router.get(f"{AUTH_ROUTES}/me/usage/month")
async def own_month(caller: Caller, sika: Sika, month: Month = None) -> MonthUsage:
    return _by_model(await sika.spending.month(caller, _or_this(month)))


@router.get(f"{AUTH_ROUTES}/usage/month")
async def month_of_everyone(caller: Caller, sika: Sika, month: Month = None) -> MonthUsage:
    return _by_model(await sika.spending.month(caller, _or_this(month), of_everyone=True))


@router.get(f"{AUTH_ROUTES}/me/usage/export", **_CSV)
async def export_own_month(caller: Caller, sika: Sika, month: Month = None) -> Response:
    """A month as CSV, with a row for each day and model."""
    return await _download(await sika.spending.month(caller, _or_this(month)))


@router.get(f"{AUTH_ROUTES}/usage/export", **_CSV)
async def export_month_of_everyone(caller: Caller, sika: Sika, month: Month = None) -> Response:
    """A month as CSV, with a row for each day, user and model."""
    return await _download(await sika.spending.month(caller, _or_this(month), of_everyone=True))


@router.get(f"{AUTH_ROUTES}/me/usage/disk")
async def own_disk(caller: Caller, sika: Sika) -> DiskUsage:
    """The room that the files of the caller's threads and projects take."""
    used = await sika.spending.disk_used(caller)
    return DiskUsage(used_bytes=used, limit_bytes=sika.config.settings.limits.disk_bytes)


@router.get("/threads/{thread_id}/token-usage")
async def thread_usage(thread_id: ThreadId, caller: Caller, sika: Sika) -> ThreadUsage:
    """The tokens as the providers reported them, or estimated for a call that ended without a report."""
    runs = await sika.threads.usage(caller, thread_id)
    entries = combined_usage(entry for run in runs for entry in run)
    return ThreadUsage(
        thread_id=thread_id,
        total_runs=len(runs),
        by_model={
            entry["model"]: total_usage(e for e in entries if e["model"] == entry["model"])
            for entry in entries
        },
        by_caller=tokens_by_caller(entries),
        **token_totals(entries),
    )
