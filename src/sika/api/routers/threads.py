"""Threads."""

from typing import Annotated

from fastapi import Header, Response

from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import selected, shown
from sika.api.schemas.threads import ThreadCreate, ThreadOut, ThreadPatch, ThreadSearch
from sika.api.services import Caller, Services, Sika, ThreadId
from sika.storage import assistants, threads
from sika.storage.records import Json, Thread

router = new_router("threads", "/threads")


async def _with_values(sika: Services, thread: Thread) -> Json:
    return shown(thread, ThreadOut, values=await sika.states.values(thread))


@router.post("", response_model=ThreadOut)
async def create_thread(body: ThreadCreate, user: Caller, sika: Sika) -> Response:
    metadata = body.metadata
    if body.assistant_id:
        assistant = await sika.database.read(assistants.get, user.user_id, body.assistant_id)
        metadata = metadata | {"assistant_id": assistant.assistant_id, "graph_id": assistant.graph_id}
    thread = await sika.database.write(
        threads.create,
        user.user_id,
        body.thread_id,
        metadata,
        reuse=body.if_exists == "do_nothing",
    )
    return JsonResponse(await _with_values(sika, thread))


@router.post("/search", response_model=list[ThreadOut])
async def search_threads(body: ThreadSearch, user: Caller, sika: Sika) -> Response:
    found = await sika.database.read(
        threads.search,
        user.user_id,
        ids=body.ids,
        status=body.status,
        metadata=body.metadata,
        sort_by=body.sort_by,
        descending=body.sort_order == "desc",
        limit=body.limit,
        offset=body.offset,
    )
    if body.select and "values" not in body.select:
        return JsonResponse(
            [selected(shown(thread, ThreadOut, values=None), body.select) for thread in found]
        )
    return JsonResponse([selected(await _with_values(sika, thread), body.select) for thread in found])


@router.get("/{thread_id}", response_model=ThreadOut)
async def get_thread(thread_id: ThreadId, user: Caller, sika: Sika) -> Response:
    return JsonResponse(
        await _with_values(sika, await sika.database.read(threads.get, user.user_id, thread_id))
    )


@router.patch("/{thread_id}", response_model=ThreadOut)
async def patch_thread(
    thread_id: ThreadId, body: ThreadPatch, user: Caller, sika: Sika, prefer: Annotated[str, Header()] = ""
) -> Response:
    thread = await sika.database.write(threads.patch, user.user_id, thread_id, body.metadata, body.title)
    if "return=minimal" in prefer:
        return Response(status_code=204)
    return JsonResponse(await _with_values(sika, thread))


@router.delete("/{thread_id}", status_code=204)
async def delete_thread(thread_id: ThreadId, user: Caller, sika: Sika) -> None:
    """Stops the thread's runs, and removes them with its checkpoints and files."""
    await sika.remover.delete(user, thread_id)
