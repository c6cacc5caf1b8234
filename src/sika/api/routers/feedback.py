"""Thumbs up and down on runs."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.routing import new_router
from sika.api.schemas.common import Body, shown
from sika.storage.records import Feedback

router = new_router("feedback")

_OF_RUN = "/threads/{thread_id}/runs/{run_id}/feedback"


class FeedbackIn(Body):
    rating: Literal[1, -1]
    comment: str | None = Field(default=None, max_length=10_000)
    message_id: str | None = Field(default=None, max_length=200)


class FeedbackOut(BaseModel):
    feedback_id: str
    run_id: str
    thread_id: str
    user_id: str
    message_id: str | None
    rating: int
    comment: str | None
    created_at: datetime


class FeedbackStats(BaseModel):
    run_id: str
    total: int
    positive: int
    negative: int


def _shown(given: Feedback) -> FeedbackOut:
    return FeedbackOut(**shown(given, FeedbackOut, user_id=given.owner_id))


@router.post(_OF_RUN)
@router.put(_OF_RUN)
async def give_feedback(
    thread_id: ThreadId, run_id: str, body: FeedbackIn, caller: Caller, sika: Sika
) -> FeedbackOut:
    """Takes the place of earlier feedback on the same run, or on the same message."""
    return _shown(
        await sika.runs.give_feedback(caller, thread_id, run_id, body.rating, body.comment, body.message_id)
    )


@router.get(_OF_RUN)
async def list_feedback(thread_id: ThreadId, run_id: str, caller: Caller, sika: Sika) -> list[FeedbackOut]:
    return [_shown(given) for given in await sika.runs.feedback(caller, thread_id, run_id)]


@router.get("/runs/{run_id}/feedback")
async def list_feedback_by_run(run_id: str, caller: Caller, sika: Sika) -> list[FeedbackOut]:
    return [_shown(given) for given in await sika.runs.feedback(caller, None, run_id)]


@router.get(f"{_OF_RUN}/stats")
async def feedback_stats(thread_id: ThreadId, run_id: str, caller: Caller, sika: Sika) -> FeedbackStats:
    ratings = [given.rating for given in await sika.runs.feedback(caller, thread_id, run_id)]
    return FeedbackStats(
        run_id=run_id, total=len(ratings), positive=ratings.count(1), negative=ratings.count(-1)
    )


@router.delete(_OF_RUN)
async def delete_all_feedback(
    thread_id: ThreadId, run_id: str, caller: Caller, sika: Sika
) -> dict[str, bool]:
    await sika.runs.delete_feedback(caller, thread_id, run_id)
    return {"success": True}


@router.delete(f"{_OF_RUN}/{{feedback_id}}")
async def delete_feedback(
    thread_id: ThreadId, run_id: str, feedback_id: str, caller: Caller, sika: Sika
) -> dict[str, bool]:
    await sika.runs.delete_feedback(caller, thread_id, run_id, feedback_id)
    return {"success": True}
