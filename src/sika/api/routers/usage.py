"""The tokens that threads and users have used. Each run's own are on the run."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from sika.api.authentication import AUTH_ROUTES
from sika.api.dependencies import Caller, Services, Sika, ThreadId
from sika.api.routing import new_router
from sika.api.schemas.runs import TokenTotals, token_totals, tokens_by_caller
from sika.storage.records import Json, combined_usage, total_usage

router = new_router("usage")


class ThreadUsage(TokenTotals):
    thread_id: str
    total_runs: int
    by_model: dict[str, dict[str, int]]
    by_caller: dict[str, int]


class DayUsage(BaseModel):
    day: str
    user_id: str
    email: str
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    estimated_calls: int
    unlisted_tokens: int | None = Field(
        default=None,
        description="In a user's own usage: the part that none of their listed runs accounts for, such as "
        "follow-up suggestions and deleted runs.",
    )


class UsageByDay(BaseModel):
    usage: list[DayUsage]
    daily_limit: int | None


Days = Annotated[int, Query(ge=1, le=366)]


def _by_day(sika: Services, rows: list[Json]) -> UsageByDay:
    return UsageByDay(
        usage=[DayUsage(user_id=row["owner_id"], **row) for row in rows],
        daily_limit=sika.config.settings.limits.daily_tokens,
    )


@router.get(f"{AUTH_ROUTES}/me/usage")
async def own_usage(caller: Caller, sika: Sika, days: Days = 30) -> UsageByDay:
    return _by_day(sika, await sika.users.usage(caller, days))


@router.get(f"{AUTH_ROUTES}/usage")
async def usage_of_everyone(caller: Caller, sika: Sika, days: Days = 30) -> UsageByDay:
    return _by_day(sika, await sika.users.usage(caller, days, of_everyone=True))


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
