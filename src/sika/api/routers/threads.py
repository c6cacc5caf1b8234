"""Threads: making, finding, changing and deleting them."""

import re
from typing import Annotated, Any, Literal

from fastapi import Header, Query, Response

from sika.api.dependencies import LONG_LIVED, Caller, LastEventId, Services, Sika, ThreadId
from sika.api.responses import JsonResponse, stream_response
from sika.api.routing import LangGraphRoute, new_router
from sika.api.schemas.common import AnyListForm, selected, shown
from sika.api.schemas.threads import (
    ThreadCreate,
    ThreadFilter,
    ThreadOut,
    ThreadPatch,
    ThreadPruning,
    ThreadSearch,
)
from sika.auth.principal import Principal
from sika.runtime import wire
from sika.runtime.streaming.follower import ThreadStreamMode
from sika.storage.records import Json, Thread

router = new_router("threads", "/threads", LangGraphRoute)

_STEP = re.compile(r"\[(-?\d+)\]|([^.\[]+)")


async def _with_values(sika: Services, caller: Principal, thread: Thread) -> Json:
    return shown(thread, ThreadOut, values=await sika.threads.values(caller, thread))


async def _search_result(sika: Services, caller: Principal, thread: Thread, body: ThreadSearch) -> Json:
    """Shows a thread with the fields that a search selects or extracts, and loads no others."""
    needed = {*(body.select or ["values"]), *(re.split(r"[.\[]", path)[0] for path in body.extract.values())}
    whole = (
        await _with_values(sika, caller, thread)
        if "values" in needed
        else shown(thread, ThreadOut, values=None)
    )
    if needed & {"config", "context"}:
        run = await sika.threads.latest_run(thread)
        whole |= {name: run.kwargs.get(name, {}) if run else {} for name in ("config", "context")}
    if not body.extract:
        return selected(whole, body.select)
    plain = wire.plain(whole)
    return selected(whole, body.select) | {
        "extracted": {name: _at(plain, path) for name, path in body.extract.items()}
    }


def _at(value: Any, path: str) -> Any:
    try:
        for index, key in _STEP.findall(path):
            value = value[key] if key else value[int(index)] if isinstance(value, list) else None
    except (LookupError, TypeError):
        return None
    return value


@router.post("/search", response_model=list[ThreadOut])
async def search_threads(body: ThreadSearch, caller: Caller, sika: Sika) -> Response:
    found = await sika.threads.search(caller, body.model_dump(), body.page())
    return JsonResponse([await _search_result(sika, caller, thread, body) for thread in found])


@router.post("/count")
async def count_threads(body: ThreadFilter, caller: Caller, sika: Sika) -> int:
    return await sika.threads.count(caller, body.model_dump())


@router.post("", response_model=ThreadOut)
async def create_thread(body: ThreadCreate, caller: Caller, sika: Sika) -> Response:
    thread = await sika.threads.create(
        caller,
        body.thread_id,
        body.metadata,
        reuse=body.if_exists == "do_nothing",
        assistant_id=body.assistant_id,
        ttl=body.ttl.model_dump() if body.ttl else None,
        supersteps=[[update.for_graph() for update in step.updates] for step in body.supersteps],
    )
    return JsonResponse(await _with_values(sika, caller, thread))


@router.post("/prune")
async def prune_threads(body: ThreadPruning, caller: Caller, sika: Sika) -> dict[str, int]:
    """`keep_latest` removes their history and keeps their state. `delete` removes them."""
    thread_ids = dict.fromkeys(body.thread_ids)
    await (sika.threads.delete if body.strategy == "delete" else sika.threads.prune)(caller, *thread_ids)
    return {"pruned_count": len(thread_ids)}


@router.get("/{thread_id}", response_model=ThreadOut)
async def get_thread(
    thread_id: ThreadId,
    caller: Caller,
    sika: Sika,
    include: Annotated[list[Literal["ttl"]], AnyListForm, Query(default_factory=list)],
) -> Response:
    thread = await sika.threads.get(caller, thread_id)
    ttl = thread.ttl and {
        "strategy": thread.ttl["strategy"],
        "ttl_minutes": thread.ttl["ttl"],
        "expires_at": thread.expires_at,
    }
    return JsonResponse(await _with_values(sika, caller, thread) | ({"ttl": ttl} if include else {}))


@router.patch("/{thread_id}", response_model=ThreadOut)
async def patch_thread(
    thread_id: ThreadId, body: ThreadPatch, caller: Caller, sika: Sika, prefer: Annotated[str, Header()] = ""
) -> Response:
    thread = await sika.threads.update(caller, thread_id, **body.model_dump())
    if "return=minimal" in prefer:
        return Response(status_code=204)
    return JsonResponse(await _with_values(sika, caller, thread))


@router.patch("/{thread_id}/state", status_code=204)
async def patch_metadata(thread_id: ThreadId, body: ThreadPatch, caller: Caller, sika: Sika) -> None:
    """The JS SDK's way to patch the thread's metadata."""
    await sika.threads.update(caller, thread_id, **body.model_dump())


@router.delete("/{thread_id}", status_code=204)
async def delete_thread(thread_id: ThreadId, caller: Caller, sika: Sika) -> None:
    """Stops the thread's runs, and removes them with its checkpoints, crons and files."""
    await sika.threads.delete(caller, thread_id)


@router.post("/{thread_id}/copy", response_model=ThreadOut)
async def copy_thread(thread_id: ThreadId, caller: Caller, sika: Sika) -> Response:
    """Copies the thread with its checkpoints and files."""
    return JsonResponse(await _with_values(sika, caller, await sika.threads.copy(caller, thread_id)))


@router.get("/{thread_id}/stream", dependencies=LONG_LIVED)
async def join_thread_stream(
    thread_id: ThreadId,
    caller: Caller,
    sika: Sika,
    stream_mode: Annotated[list[ThreadStreamMode], AnyListForm, Query(default_factory=list)],
    last_event_id: LastEventId = None,
) -> Response:
    """The events of one run after another. It stays open until the thread is deleted."""
    modes = list(dict.fromkeys(stream_mode)) or ["run_modes"]
    events = await sika.threads.events(caller, thread_id, modes, last_event_id)
    location = f"/threads/{thread_id}/stream?" + "&".join(f"stream_mode={mode}" for mode in modes)
    return stream_response(sika, events, {"Location": location})
