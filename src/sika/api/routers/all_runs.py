"""Runs, across a user's threads."""

from contextlib import suppress
from typing import Annotated

from fastapi import Query, Response

from sika.api.dependencies import LONG_LIVED, Caller, Sika
from sika.api.responses import JsonResponse
from sika.api.routers.runs import CancelAction, Joining, LastEventId, RunListing, join_stream
from sika.api.routing import new_router
from sika.api.schemas.common import selected
from sika.api.schemas.runs import RunOut, RunsToCancel, shown_run
from sika.errors import InvalidInputError, NotFoundError
from sika.storage import runs, threads
from sika.storage.records import Json, StopReason

router = new_router("runs", "/runs")


class ListedRun(RunOut):
    thread_title: str | None


@router.get("", response_model=list[ListedRun])
async def list_all_runs(query: Annotated[RunListing, Query()], user: Caller, sika: Sika) -> Response:
    """Newest first."""
    reach = await sika.policy.ask(user, "threads", "search", {"metadata": {}})
    found = await sika.database.read(
        runs.of_owner, reach, status=query.status, limit=query.limit, offset=query.offset
    )
    return JsonResponse(
        [selected(shown_run(run) | {"thread_title": title}, query.select) for run, title in found]
    )


@router.post("/cancel", status_code=204)
async def cancel_runs(
    body: RunsToCancel, user: Caller, sika: Sika, action: CancelAction = "interrupt"
) -> None:
    """The unfinished runs that match all that is given."""
    if not (body.thread_id or body.run_ids or body.status):
        raise InvalidInputError("body", "give `thread_id`, `run_ids` or `status`")
    value: Json = {"thread_id": body.thread_id, "metadata": {}, "action": action}
    reach = await sika.policy.ask(user, "threads", "update", value)
    if body.thread_id:
        user = await sika.policy.within(user, reach, "threads", body.thread_id)
        await sika.database.read(threads.get, user.user_id, body.thread_id)
    for run_id in body.run_ids or ():
        await sika.runs.get(user, body.thread_id, run_id)
    # From the back of each queue, so that no waiting run gets its turn.
    for run in reversed(await sika.database.read(runs.active_of, user.user_id)):
        is_named = body.thread_id in (None, run.thread_id) and run.run_id in (body.run_ids or [run.run_id])
        if is_named and body.status in (None, "all", run.status):
            with suppress(NotFoundError):
                owner = await sika.policy.within(user, reach, "threads", run.thread_id)
                await sika.runs.cancel_if_active(owner, run, StopReason(action))


@router.get("/{run_id}/stream", dependencies=LONG_LIVED)
async def join_stream_by_run(
    run_id: str,
    query: Annotated[Joining, Query()],
    user: Caller,
    sika: Sika,
    last_event_id: LastEventId = None,
) -> Response:
    run = await sika.runs.get(user, None, run_id)
    return await join_stream(run.thread_id, run_id, query, user, sika, last_event_id)
