"""Starting runs, on a thread or without one."""

from typing import Annotated

from fastapi import Body, Response

from sika.api.dependencies import LONG_LIVED, Services, Sika, ThreadId, Unvetted
from sika.api.responses import JsonResponse, events_response, result_response, run_headers
from sika.api.routing import new_router
from sika.api.schemas.runs import BatchedRun, RunCreate, RunOut, shown_run
from sika.api.vetting import vetted_run
from sika.storage.records import Run, User

router = new_router("runs")

MAX_BATCH = 100


async def _start(
    sika: Services, user: User, thread_id: str | None, body: RunCreate, *, background: bool = False
) -> tuple[User, Run]:
    user, order = await vetted_run(sika, user, body.order(thread_id, background=background))
    return user, await sika.runs.start(user, order)


async def _in_background(sika: Services, user: User, thread_id: str | None, body: RunCreate) -> Response:
    _, run = await _start(sika, user, thread_id, body, background=True)
    return JsonResponse(shown_run(run), headers=run_headers(run, "join"))


@router.post("/threads/{thread_id}/runs/stream", dependencies=LONG_LIVED)
async def stream_run(thread_id: ThreadId, body: RunCreate, user: Unvetted, sika: Sika) -> Response:
    """Starts a run, and streams its events."""
    user, run = await _start(sika, user, thread_id, body)
    return events_response(sika, user, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id}/runs/wait", dependencies=LONG_LIVED)
async def wait_for_run(thread_id: ThreadId, body: RunCreate, user: Unvetted, sika: Sika) -> Response:
    """Starts a run, and returns its final values."""
    user, run = await _start(sika, user, thread_id, body)
    return result_response(sika, user, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id}/runs", response_model=RunOut)
async def create_run(thread_id: ThreadId, body: RunCreate, user: Unvetted, sika: Sika) -> Response:
    """Starts a run in the background."""
    return await _in_background(sika, user, thread_id, body)


@router.post("/runs/stream", dependencies=LONG_LIVED)
async def stream_stateless_run(body: RunCreate, user: Unvetted, sika: Sika) -> Response:
    """Streams a run on a temporary thread."""
    user, run = await _start(sika, user, None, body)
    return events_response(sika, user, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/runs/wait", dependencies=LONG_LIVED)
async def wait_for_stateless_run(body: RunCreate, user: Unvetted, sika: Sika) -> Response:
    """Returns the final values of a run on a temporary thread."""
    user, run = await _start(sika, user, None, body)
    return result_response(sika, user, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/runs", response_model=RunOut)
async def create_stateless_run(body: RunCreate, user: Unvetted, sika: Sika) -> Response:
    """Starts a run in the background, on a temporary thread."""
    return await _in_background(sika, user, None, body)


@router.post("/runs/batch", response_model=list[RunOut])
async def create_runs(
    body: Annotated[list[BatchedRun], Body(max_length=MAX_BATCH)], user: Unvetted, sika: Sika
) -> Response:
    """Starts them all in the background, or none."""
    orders = [await vetted_run(sika, user, each.order(each.thread_id, background=True)) for each in body]
    return JsonResponse([shown_run(run) for run in await sika.runs.start_together(orders)])
