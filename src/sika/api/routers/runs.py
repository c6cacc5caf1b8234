"""Runs: starting them, on a thread or without one, and reading, joining, cancelling and deleting them."""

from typing import Annotated, Literal

from fastapi import Body, Header, Query, Response
from pydantic import BaseModel, Field

from sika.api.dependencies import LONG_LIVED, Caller, LastEventId, Services, Sika, ThreadId
from sika.api.responses import EVENT_STREAM, JsonResponse, events_response, result_response, run_headers
from sika.api.routing import LangGraphRoute, new_router
from sika.api.schemas.common import AnyListForm, Limit, Offset, selected
from sika.api.schemas.runs import (
    BatchedRun,
    RunCreate,
    RunField,
    RunOut,
    RunsToCancel,
    StreamModes,
    shown_run,
)
from sika.auth.principal import Principal
from sika.errors import InvalidInputError
from sika.storage.records import Run, RunStatus, StopReason

router = new_router("runs", route_class=LangGraphRoute)

MAX_BATCH = 100
_OF_THREAD = "/threads/{thread_id}/runs"
_RUN = f"{_OF_THREAD}/{{run_id}}"

CancelAction = Literal["interrupt", "rollback"]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        description="A repeat with the same key gives the run that the first started.",
    ),
]


class RunListing(BaseModel):
    limit: Limit = 10
    offset: Offset = 0
    status: RunStatus | None = None
    select: Annotated[list[RunField], AnyListForm] = []


class ThreadRunListing(RunListing):
    started: bool | None = Field(
        default=None, description="False for those that are queued, or that never had their turn."
    )


class ListedRun(RunOut):
    thread_title: str | None


class _Joining(BaseModel):
    stream_mode: StreamModes = []
    cancel_on_disconnect: bool = False


class _Stopping(_Joining):
    action: CancelAction | None = None
    wait: bool = False


Joining = Annotated[_Joining, Query()]


def _started(run: Run) -> Response:
    return JsonResponse(shown_run(run), headers=run_headers(run, "join"))


def _joined(
    sika: Services, caller: Principal, run: Run, query: _Joining, last_event_id: str | None
) -> Response:
    return events_response(
        sika,
        caller,
        run,
        modes=query.stream_mode,
        last_event_id=last_event_id,
        cancel_on_disconnect=query.cancel_on_disconnect,
    )


@router.post(f"{_OF_THREAD}/stream", dependencies=LONG_LIVED)
async def stream_run(
    thread_id: ThreadId, body: RunCreate, caller: Caller, sika: Sika, key: IdempotencyKey = None
) -> Response:
    """Starts a run, and streams its events."""
    run = await sika.runs.start(caller, body.spec(thread_id, key))
    return events_response(sika, caller, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post(f"{_OF_THREAD}/wait", dependencies=LONG_LIVED)
async def wait_for_run(
    thread_id: ThreadId, body: RunCreate, caller: Caller, sika: Sika, key: IdempotencyKey = None
) -> Response:
    """Starts a run, and returns its final values."""
    run = await sika.runs.start(caller, body.spec(thread_id, key))
    return result_response(sika, caller, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post(_OF_THREAD, response_model=RunOut)
async def create_run(
    thread_id: ThreadId, body: RunCreate, caller: Caller, sika: Sika, key: IdempotencyKey = None
) -> Response:
    """Starts a run in the background."""
    return _started(await sika.runs.start(caller, body.spec(thread_id, key, background=True)))


@router.post("/runs/stream", dependencies=LONG_LIVED)
async def stream_stateless_run(body: RunCreate, caller: Caller, sika: Sika) -> Response:
    """Streams a run on a temporary thread."""
    run = await sika.runs.start(caller, body.spec(None))
    return events_response(sika, caller, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/runs/wait", dependencies=LONG_LIVED)
async def wait_for_stateless_run(body: RunCreate, caller: Caller, sika: Sika) -> Response:
    """Returns the final values of a run on a temporary thread."""
    run = await sika.runs.start(caller, body.spec(None))
    return result_response(sika, caller, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/runs", response_model=RunOut)
async def create_stateless_run(body: RunCreate, caller: Caller, sika: Sika) -> Response:
    """Starts a run in the background, on a temporary thread."""
    return _started(await sika.runs.start(caller, body.spec(None, background=True)))


@router.post("/runs/batch", response_model=list[RunOut])
async def create_runs(
    body: Annotated[list[BatchedRun], Body(max_length=MAX_BATCH)], caller: Caller, sika: Sika
) -> Response:
    """Starts them all in the background, or none."""
    started = await sika.runs.start_all(caller, [each.spec(each.thread_id, background=True) for each in body])
    return JsonResponse([shown_run(run) for run in started])


@router.get(_OF_THREAD, response_model=list[RunOut])
async def list_runs(
    thread_id: ThreadId, query: Annotated[ThreadRunListing, Query()], caller: Caller, sika: Sika
) -> Response:
    """The thread's runs, newest first."""
    found = await sika.runs.of_thread(caller, thread_id, **query.model_dump(exclude={"select"}))
    return JsonResponse([selected(shown_run(run), query.select) for run in found])


@router.get("/runs", response_model=list[ListedRun])
async def list_all_runs(query: Annotated[RunListing, Query()], caller: Caller, sika: Sika) -> Response:
    """The runs on all of the caller's threads, newest first."""
    found = await sika.runs.of_user(caller, **query.model_dump(exclude={"select"}))
    return JsonResponse(
        [selected(shown_run(run) | {"thread_title": title}, query.select) for run, title in found]
    )


@router.get(_RUN, response_model=RunOut)
async def get_run(thread_id: ThreadId, run_id: str, caller: Caller, sika: Sika) -> Response:
    return JsonResponse(shown_run(await sika.runs.get(caller, thread_id, run_id)))


@router.delete(_RUN, status_code=204)
async def delete_run(thread_id: ThreadId, run_id: str, caller: Caller, sika: Sika) -> None:
    """Removes the record of a finished run. The thread's state stays as it is."""
    await sika.runs.delete(caller, thread_id, run_id)


@router.post(f"{_RUN}/cancel", status_code=202)
async def cancel_run(
    thread_id: ThreadId,
    run_id: str,
    caller: Caller,
    sika: Sika,
    action: CancelAction = "interrupt",
    wait: bool = False,
    reason: Literal["taken"] | None = None,
) -> Response:
    """`interrupt` keeps what the run has done so far. `rollback` undoes it."""
    why = reason and f"{reason}: by the client"
    run = await sika.runs.cancel(caller, thread_id, run_id, StopReason(action), why)
    if wait:
        await sika.follower.ended(run)
    return Response(status_code=204 if wait else 202)


@router.post("/runs/cancel", status_code=204)
async def cancel_runs(
    body: RunsToCancel, caller: Caller, sika: Sika, action: CancelAction = "interrupt"
) -> None:
    """Cancels the unfinished runs that match all that is given."""
    if not (body.thread_id or body.run_ids or body.status):
        raise InvalidInputError("body", "give `thread_id`, `run_ids` or `status`")
    status = None if body.status == "all" else body.status
    await sika.runs.cancel_matching(caller, StopReason(action), body.thread_id, body.run_ids or (), status)


@router.get(f"{_RUN}/join", dependencies=LONG_LIVED)
async def join_run(
    thread_id: ThreadId,
    run_id: str,
    query: Joining,
    caller: Caller,
    sika: Sika,
    accept: Annotated[str, Header()] = "",
    last_event_id: LastEventId = None,
) -> Response:
    """The final values, or the run's events for a caller who accepts `text/event-stream`."""
    run = await sika.runs.get(caller, thread_id, run_id)
    if EVENT_STREAM in accept:
        return _joined(sika, caller, run, query, last_event_id)
    return result_response(sika, caller, run, cancel_on_disconnect=query.cancel_on_disconnect)


@router.get(f"{_RUN}/stream", dependencies=LONG_LIVED)
async def join_stream(
    thread_id: ThreadId,
    run_id: str,
    query: Joining,
    caller: Caller,
    sika: Sika,
    last_event_id: LastEventId = None,
) -> Response:
    """The events after `Last-Event-ID`, or all of them without it."""
    return _joined(sika, caller, await sika.runs.get(caller, thread_id, run_id), query, last_event_id)


@router.get("/runs/{run_id}/stream", dependencies=LONG_LIVED)
async def join_stream_by_run(
    run_id: str, query: Joining, caller: Caller, sika: Sika, last_event_id: LastEventId = None
) -> Response:
    return _joined(sika, caller, await sika.runs.get(caller, None, run_id), query, last_event_id)


@router.post(f"{_RUN}/stream", dependencies=LONG_LIVED)
async def stop_and_stream(
    thread_id: ThreadId,
    run_id: str,
    query: Annotated[_Stopping, Query()],
    caller: Caller,
    sika: Sika,
    last_event_id: LastEventId = None,
) -> Response:
    """With `action`, cancels the run and streams the events that remain. Without it, joins the stream."""
    run = await sika.runs.get(caller, thread_id, run_id)
    if query.action is None:
        return _joined(sika, caller, run, query, last_event_id)
    cursor = last_event_id or await sika.follower.latest_event_id(run)
    # Built first, so that a bad stream_mode cancels nothing.
    response = _joined(sika, caller, run, _Joining(stream_mode=query.stream_mode), cursor)
    run = await sika.runs.cancel(caller, thread_id, run_id, StopReason(query.action))
    if not query.wait:
        return response
    await sika.follower.ended(run)
    return Response(status_code=204)
