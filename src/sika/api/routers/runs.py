"""Runs that exist: reading, joining, cancelling and deleting them."""

from typing import Annotated, Literal

from fastapi import Header, Query, Response
from pydantic import BaseModel

from sika.api.dependencies import LONG_LIVED, Caller, Sika, ThreadId
from sika.api.responses import EVENT_STREAM, JsonResponse, events_response, result_response
from sika.api.routing import new_router
from sika.api.schemas.common import AnyListForm, Limit, Offset, selected
from sika.api.schemas.runs import RunField, RunOut, StreamModes, shown_run
from sika.storage.records import RunStatus, StopReason

router = new_router("runs", "/threads/{thread_id}/runs")

CancelAction = Literal["interrupt", "rollback"]
LastEventId = Annotated[str | None, Header()]


class RunListing(BaseModel):
    limit: Limit = 10
    offset: Offset = 0
    status: RunStatus | None = None
    select: Annotated[list[RunField], AnyListForm] = []


class Joining(BaseModel):
    stream_mode: StreamModes = []
    cancel_on_disconnect: bool = False


class _Stopping(Joining):
    action: CancelAction | None = None
    wait: bool = False


@router.get("", response_model=list[RunOut])
async def list_runs(
    thread_id: ThreadId, query: Annotated[RunListing, Query()], user: Caller, sika: Sika
) -> Response:
    """Newest first."""
    runs = await sika.runs.of_thread(
        user, thread_id, status=query.status, limit=query.limit, offset=query.offset
    )
    return JsonResponse([selected(shown_run(run), query.select) for run in runs])


@router.get("/{run_id}", response_model=RunOut)
async def get_run(thread_id: ThreadId, run_id: str, user: Caller, sika: Sika) -> Response:
    return JsonResponse(shown_run(await sika.runs.get(user, thread_id, run_id)))


@router.delete("/{run_id}", status_code=204)
async def delete_run(thread_id: ThreadId, run_id: str, user: Caller, sika: Sika) -> None:
    """Removes the record of a finished run. The thread's state stays as it is."""
    await sika.runs.delete(user, thread_id, run_id)


@router.post("/{run_id}/cancel", status_code=202)
async def cancel_run(
    thread_id: ThreadId,
    run_id: str,
    user: Caller,
    sika: Sika,
    action: CancelAction = "interrupt",
    wait: bool = False,
    reason: Literal["taken"] | None = None,
) -> Response:
    """`interrupt` keeps what the run has done so far. `rollback` undoes it."""
    run = await sika.runs.cancel(
        user, thread_id, run_id, StopReason(action), reason and f"{reason}: by the client"
    )
    if wait:
        await sika.follower.ended(run)
    return Response(status_code=204 if wait else 202)


@router.get("/{run_id}/join", dependencies=LONG_LIVED)
async def join_run(
    thread_id: ThreadId,
    run_id: str,
    query: Annotated[Joining, Query()],
    user: Caller,
    sika: Sika,
    accept: Annotated[str, Header()] = "",
    last_event_id: LastEventId = None,
) -> Response:
    """The final values, or the run's events for a caller who accepts `text/event-stream`."""
    if EVENT_STREAM in accept:
        return await join_stream(thread_id, run_id, query, user, sika, last_event_id)
    run = await sika.runs.get(user, thread_id, run_id)
    return result_response(sika, user, run, cancel_on_disconnect=query.cancel_on_disconnect)


@router.get("/{run_id}/stream", dependencies=LONG_LIVED)
async def join_stream(
    thread_id: ThreadId,
    run_id: str,
    query: Annotated[Joining, Query()],
    user: Caller,
    sika: Sika,
    last_event_id: LastEventId = None,
) -> Response:
    """The events after `Last-Event-ID`, or all of them without it."""
    run = await sika.runs.get(user, thread_id, run_id)
    return events_response(
        sika,
        user,
        run,
        modes=query.stream_mode,
        last_event_id=last_event_id,
        cancel_on_disconnect=query.cancel_on_disconnect,
    )


@router.post("/{run_id}/stream", dependencies=LONG_LIVED)
async def stop_and_stream(
    thread_id: ThreadId,
    run_id: str,
    query: Annotated[_Stopping, Query()],
    user: Caller,
    sika: Sika,
    last_event_id: LastEventId = None,
) -> Response:
    """With `action`, cancels the run and streams the events that remain. Without it, joins the stream."""
    if query.action is None:
        return await join_stream(thread_id, run_id, query, user, sika, last_event_id)
    run = await sika.runs.get(user, thread_id, run_id)
    cursor = last_event_id or await sika.follower.latest_event_id(run)
    # Built first, so that a bad stream_mode cancels nothing.
    response = events_response(
        sika, user, run, modes=query.stream_mode, last_event_id=cursor, cancel_on_disconnect=False
    )
    run = await sika.runs.cancel(user, thread_id, run_id, StopReason(query.action))
    if not query.wait:
        return response
    await sika.follower.ended(run)
    return Response(status_code=204)
