"""A thread's state, now and at its checkpoints."""

from typing import Annotated

from fastapi import Query, Response

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.responses import JsonResponse, array_response
from sika.api.routing import LangGraphRoute, new_router
from sika.api.schemas.common import Limit
from sika.api.schemas.threads import HistoryQuery, StateFields, StateOut, StateQuery, StateUpdate
from sika.storage.records import Json

router = new_router("state", "/threads/{thread_id}", LangGraphRoute)

Select = Annotated[StateFields, Query(default_factory=list)]


def _selected(state: Json, fields: list[str]) -> Json:
    """Cuts a state down to the selected fields. `values.todos` picks one key of the values."""
    if not fields:
        return state
    picked = {field: state[field] for field in fields if field in state}
    if "values" not in picked and (keys := {f.removeprefix("values.") for f in fields if f not in state}):
        values = state["values"] if isinstance(state["values"], dict) else {}
        picked["values"] = {key: value for key, value in values.items() if key in keys}
    return picked


@router.get("/state", response_model=StateOut)
async def get_state(
    thread_id: ThreadId, caller: Caller, sika: Sika, select: Select, subgraphs: bool = False
) -> Response:
    return JsonResponse(
        _selected(await sika.threads.state(caller, thread_id, {}, subgraphs=subgraphs), select)
    )


@router.get("/state/{checkpoint_id}", response_model=StateOut)
async def get_state_at(
    thread_id: ThreadId,
    checkpoint_id: str,
    caller: Caller,
    sika: Sika,
    select: Select,
    subgraphs: bool = False,
) -> Response:
    state = await sika.threads.state(caller, thread_id, {"checkpoint_id": checkpoint_id}, subgraphs=subgraphs)
    return JsonResponse(_selected(state, select))


@router.post("/state/checkpoint", response_model=StateOut)
async def find_state(thread_id: ThreadId, body: StateQuery, caller: Caller, sika: Sika) -> Response:
    state = await sika.threads.state(caller, thread_id, body.checkpoint.given(), subgraphs=body.subgraphs)
    return JsonResponse(_selected(state, body.select))


@router.post("/state")
async def update_state(thread_id: ThreadId, body: StateUpdate, caller: Caller, sika: Sika) -> Json:
    address = body.checkpoint.given() | ({"checkpoint_id": body.checkpoint_id} if body.checkpoint_id else {})
    checkpoint = await sika.threads.update_state(caller, thread_id, address, body.values, body.as_node)
    return {
        "checkpoint": checkpoint,
        "configurable": checkpoint,
        "checkpoint_id": checkpoint["checkpoint_id"],
    }


@router.post("/history", response_model=list[StateOut])
async def get_history(thread_id: ThreadId, body: HistoryQuery, caller: Caller, sika: Sika) -> Response:
    """The thread's states, newest first."""
    address, before = body.checkpoint.given(), body.before.checkpoint_id
    states = await sika.threads.history(caller, thread_id, address, before, body.metadata, body.limit)
    return await array_response(_selected(state, body.select) async for state in states)


@router.get("/history", response_model=list[StateOut])
async def list_history(
    thread_id: ThreadId, caller: Caller, sika: Sika, limit: Limit = 10, before: str = ""
) -> Response:
    """The states of the root graph, newest first. `before` is a checkpoint's id."""
    return await array_response(await sika.threads.history(caller, thread_id, {}, before, None, limit))
