"""Threads."""

from typing import Annotated, Literal
from uuid import uuid4

from fastapi import Header, Query, Response
from sqlalchemy import Connection

from sika.api.dependencies import LONG_LIVED, Caller, Services, Sika, ThreadId, Unvetted
from sika.api.responses import JsonResponse, open_ended_response
from sika.api.routers.runs import LastEventId
from sika.api.routing import new_router
from sika.api.schemas.common import AnyListForm, shown
from sika.api.schemas.threads import ThreadCreate, ThreadOut, ThreadPatch, ThreadPruning
from sika.api.vetting import runnable_assistant
from sika.errors import SikaError
from sika.runtime.streaming.follower import ThreadStreamMode
from sika.runtime.threads.state import require_idle
from sika.storage import threads
from sika.storage.records import Json, Thread, User

router = new_router("threads", "/threads")


async def _with_values(sika: Services, user: User, thread: Thread) -> Json:
    return shown(thread, ThreadOut, values=await sika.states.values(user, thread))


@router.post("", response_model=ThreadOut)
async def create_thread(body: ThreadCreate, user: Caller, sika: Sika) -> Response:
    thread_id, ttl = body.thread_id or str(uuid4()), body.ttl and body.ttl.model_dump()
    value: Json = {"thread_id": thread_id, "metadata": body.metadata, "if_exists": body.if_exists, "ttl": ttl}
    reach = await sika.policy.ask(user, "threads", "create", value)
    metadata = value["metadata"]
    if body.assistant_id:
        assistant = await runnable_assistant(sika, user, body.assistant_id)
        metadata = metadata | {"assistant_id": assistant.assistant_id, "graph_id": assistant.graph_id}

    def create(db: Connection) -> Thread | None:
        if body.thread_id and body.if_exists == "do_nothing" and threads.is_taken(db, thread_id):
            return None
        return threads.create(db, user.user_id, thread_id, metadata, ttl=value["ttl"])

    if (thread := await sika.database.write(create)) is None:
        user = await sika.policy.within(user, reach, "threads", thread_id)
        user = await sika.policy.acting_on(user, "threads", "read", thread_id, {"thread_id": thread_id})
        return await get_thread(thread_id, user, sika, [])
    if body.supersteps:
        try:
            await sika.states.apply(
                user, thread, {}, [[u.for_graph() for u in step.updates] for step in body.supersteps]
            )
        except SikaError:
            await sika.remover.delete(user, thread_id)
            raise
        return await get_thread(thread_id, user, sika, [])
    return JsonResponse(await _with_values(sika, user, thread))


@router.post("/prune")
async def prune_threads(body: ThreadPruning, user: Caller, sika: Sika) -> dict[str, int]:
    """`keep_latest` removes their history and keeps their state. `delete` removes them."""
    owners = {}
    for thread_id in body.thread_ids:
        owner = await sika.policy.acting_on(user, "threads", "delete", thread_id, {"thread_id": thread_id})
        thread = await sika.database.read(threads.get, owner.user_id, thread_id)
        if body.strategy == "keep_latest":
            require_idle(thread)
        owners[thread_id] = owner
    for thread_id, owner in owners.items():
        await (sika.remover.delete if body.strategy == "delete" else sika.editor.keep_latest)(
            owner, thread_id
        )
    return {"pruned_count": len(owners)}


@router.get("/{thread_id}", response_model=ThreadOut)
async def get_thread(
    thread_id: ThreadId,
    user: Caller,
    sika: Sika,
    include: Annotated[list[Literal["ttl"]], AnyListForm, Query(default_factory=list)],
) -> Response:
    thread = await sika.database.read(threads.get, user.user_id, thread_id)
    ttl = thread.ttl and {
        "strategy": thread.ttl["strategy"],
        "ttl_minutes": thread.ttl["ttl"],
        "expires_at": thread.expires_at,
    }
    return JsonResponse(await _with_values(sika, user, thread) | ({"ttl": ttl} if include else {}))


@router.patch("/{thread_id}", response_model=ThreadOut)
async def patch_thread(
    thread_id: ThreadId, body: ThreadPatch, user: Unvetted, sika: Sika, prefer: Annotated[str, Header()] = ""
) -> Response:
    value: Json = {"thread_id": thread_id, "metadata": body.metadata}
    user = await sika.policy.acting_on(user, "threads", "update", thread_id, value)
    ttl = body.ttl.model_dump() if body.ttl else None
    thread = await sika.database.write(
        threads.patch, user.user_id, thread_id, value["metadata"], body.title, ttl
    )
    if "return=minimal" in prefer:
        return Response(status_code=204)
    return JsonResponse(await _with_values(sika, user, thread))


@router.patch("/{thread_id}/state", status_code=204)
async def patch_metadata(thread_id: ThreadId, body: ThreadPatch, user: Unvetted, sika: Sika) -> None:
    """The JS SDK's way to patch the thread's metadata."""
    await patch_thread(thread_id, body, user, sika, "return=minimal")


@router.delete("/{thread_id}", status_code=204)
async def delete_thread(thread_id: ThreadId, user: Caller, sika: Sika) -> None:
    """Stops the thread's runs, and removes them with its checkpoints, crons and files."""
    await sika.remover.delete(user, thread_id)


@router.post("/{thread_id}/copy", response_model=ThreadOut)
async def copy_thread(thread_id: ThreadId, user: Unvetted, sika: Sika) -> Response:
    """With its checkpoints and files."""
    owner = await sika.policy.acting_on(user, "threads", "read", thread_id, {"thread_id": thread_id})
    source = await sika.database.read(threads.get, owner.user_id, thread_id)
    value: Json = {"thread_id": None, "metadata": source.metadata}
    await sika.policy.ask(user, "threads", "create", value)
    copy = await sika.editor.copy(owner, thread_id, user.user_id, value["metadata"])
    return JsonResponse(await _with_values(sika, user, copy))


@router.get("/{thread_id}/stream", dependencies=LONG_LIVED)
async def join_thread_stream(
    thread_id: ThreadId,
    user: Caller,
    sika: Sika,
    stream_mode: Annotated[list[ThreadStreamMode], AnyListForm, Query(default_factory=list)],
    last_event_id: LastEventId = None,
) -> Response:
    """The events of one run after another. It stays open until the thread is deleted."""
    modes = list(dict.fromkeys(stream_mode)) or ["run_modes"]
    events = await sika.thread_follower.events(user, thread_id, modes, last_event_id)
    location = f"/threads/{thread_id}/stream?" + "&".join(f"stream_mode={mode}" for mode in modes)
    return open_ended_response(sika, events, {"Location": location})
