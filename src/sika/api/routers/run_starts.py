"""Starting runs, on a thread or without one."""

from uuid import uuid4

from fastapi import Response

from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.run_responses import events_response, result_response, run_headers
from sika.api.schemas.runs import RunCreate, RunOut, shown_run
from sika.api.services import LONG_LIVED, Caller, Services, Sika, ThreadId
from sika.errors import InvalidInputError
from sika.storage.records import Run, User, Visibility

router = new_router("runs")


async def _start(
    sika: Services, user: User, thread_id: str | None, body: RunCreate, *, background: bool = False
) -> Run:
    create_as: Visibility | None
    if thread_id is None:
        create_as = Visibility.LISTED if body.on_completion == "keep" else Visibility.TEMPORARY
    elif body.on_completion == "delete":
        raise InvalidInputError("on_completion", "only a run without a thread deletes its thread")
    else:
        create_as = Visibility.LISTED if body.if_not_exists == "create" else None
    return await sika.runs.start(
        user,
        thread_id or str(uuid4()),
        body.assistant,
        body.request(background=background),
        metadata=body.metadata,
        strategy=body.multitask_strategy,
        create_as=create_as,
    )


@router.post("/threads/{thread_id}/runs", response_model=RunOut)
async def create_run(thread_id: ThreadId, body: RunCreate, user: Caller, sika: Sika) -> Response:
    """Starts a run in the background."""
    if body.on_disconnect == "cancel":
        raise InvalidInputError("on_disconnect", "a background run has no connection to lose")
    run = await _start(sika, user, thread_id, body, background=True)
    return JsonResponse(shown_run(run), headers=run_headers(run, "join"))


@router.post("/threads/{thread_id}/runs/stream", dependencies=LONG_LIVED)
async def stream_run(thread_id: ThreadId, body: RunCreate, user: Caller, sika: Sika) -> Response:
    """Starts a run, and streams its events."""
    run = await _start(sika, user, thread_id, body)
    return events_response(sika, user, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id}/runs/wait", dependencies=LONG_LIVED)
async def wait_for_run(thread_id: ThreadId, body: RunCreate, user: Caller, sika: Sika) -> Response:
    """Starts a run, and returns its final values."""
    run = await _start(sika, user, thread_id, body)
    return result_response(sika, user, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/runs/stream", dependencies=LONG_LIVED)
async def stream_stateless_run(body: RunCreate, user: Caller, sika: Sika) -> Response:
    """Streams a run on a temporary thread."""
    run = await _start(sika, user, None, body)
    return events_response(sika, user, run, cancel_on_disconnect=body.on_disconnect == "cancel")


@router.post("/runs/wait", dependencies=LONG_LIVED)
async def wait_for_stateless_run(body: RunCreate, user: Caller, sika: Sika) -> Response:
    """Returns the final values of a run on a temporary thread."""
    run = await _start(sika, user, None, body)
    return result_response(sika, user, run, cancel_on_disconnect=body.on_disconnect == "cancel")
