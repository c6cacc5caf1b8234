"""A thread's state, now and at its checkpoints."""

from typing import Annotated

from fastapi import Query, Response

from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import Unsupported
from sika.api.schemas.threads import HistoryQuery, StateOut, StateQuery, StateUpdate
from sika.api.services import Caller, Sika, ThreadId
from sika.storage.records import Json

router = new_router("state", "/threads/{thread_id}")

Select = Annotated[Unsupported, Query(include_in_schema=False)]


@router.get("/state", response_model=StateOut)
async def get_state(
    thread_id: ThreadId, user: Caller, sika: Sika, subgraphs: bool = False, select: Select = None
) -> Response:
    return JsonResponse(await sika.states.get(user, thread_id, {}, subgraphs=subgraphs))


@router.get("/state/{checkpoint_id}", response_model=StateOut)
async def get_state_at(
    thread_id: ThreadId,
    checkpoint_id: str,
    user: Caller,
    sika: Sika,
    subgraphs: bool = False,
    select: Select = None,
) -> Response:
    return JsonResponse(
        await sika.states.get(user, thread_id, {"checkpoint_id": checkpoint_id}, subgraphs=subgraphs)
    )


@router.post("/state/checkpoint", response_model=StateOut)
async def find_state(thread_id: ThreadId, body: StateQuery, user: Caller, sika: Sika) -> Response:
    return JsonResponse(
        await sika.states.get(user, thread_id, body.checkpoint.given(), subgraphs=body.subgraphs)
    )


@router.post("/state")
async def update_state(thread_id: ThreadId, body: StateUpdate, user: Caller, sika: Sika) -> Json:
    address = body.checkpoint.given() | ({"checkpoint_id": body.checkpoint_id} if body.checkpoint_id else {})
    checkpoint = await sika.states.update(user, thread_id, address, body.values, body.as_node)
    return {
        "checkpoint": checkpoint,
        "configurable": checkpoint,
        "checkpoint_id": checkpoint["checkpoint_id"],
    }


@router.post("/history", response_model=list[StateOut])
async def get_history(thread_id: ThreadId, body: HistoryQuery, user: Caller, sika: Sika) -> Response:
    """Newest first."""
    states = await sika.states.history(
        user,
        thread_id,
        body.checkpoint.given(),
        before=body.before.checkpoint_id,
        metadata=body.metadata,
        limit=body.limit,
    )
    return JsonResponse(states)
