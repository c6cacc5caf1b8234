"""Finding and counting threads."""

import re
from dataclasses import replace
from typing import Any

from fastapi import Response

from sika.api.dependencies import Caller, Services, Sika
from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import MAX_INT, selected, shown
from sika.api.schemas.threads import ThreadFilter, ThreadOut, ThreadSearch
from sika.hosting.auth import as_owner
from sika.runtime import wire
from sika.storage import runs, sql, threads
from sika.storage.records import Json, Thread, User
from sika.storage.sql import holds

router = new_router("threads", "/threads")

_CANDIDATES = 200
_STEP = re.compile(r"\[(-?\d+)\]|([^.\[]+)")


async def _matching(sika: Services, user: User, body: ThreadFilter) -> sql.Query:
    value = body.model_dump() | {"metadata": body.metadata or {}}
    reach = await sika.policy.ask(user, "threads", "search", value)
    return threads.matching(
        reach, ids=body.ids, status=body.status, metadata=value["metadata"], in_title=body.query
    )


async def _values(sika: Services, user: User, thread: Thread) -> Any:
    return await sika.states.values(as_owner(user, thread.owner_id), thread)


async def _with_values(
    sika: Services, user: User, query: sql.Query, wanted: Json, page: sql.Page
) -> list[Thread]:
    """The state is in checkpoints, where no query can look."""
    found: list[Thread] = []
    candidates = replace(page, limit=_CANDIDATES, offset=0)
    while len(found) < page.offset + page.limit and (
        some := await sika.database.read(sql.page_as, Thread, query, candidates)
    ):
        found += [thread for thread in some if holds(wire.plain(await _values(sika, user, thread)), wanted)]
        candidates = replace(candidates, offset=candidates.offset + _CANDIDATES)
    return found[page.offset : page.offset + page.limit]


async def _shown(sika: Services, user: User, thread: Thread, body: ThreadSearch) -> Json:
    needed = {*(body.select or ["values"]), *(re.split(r"[.\[]", path)[0] for path in body.extract.values())}
    whole = shown(thread, ThreadOut, values=await _values(sika, user, thread) if "values" in needed else None)
    if needed & {"config", "context"}:
        run = await sika.database.read(runs.latest, thread.thread_id)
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
async def search_threads(body: ThreadSearch, user: Caller, sika: Sika) -> Response:
    query = await _matching(sika, user, body)
    if body.values:
        found = await _with_values(sika, user, query, body.values, body.page())
    else:
        found = await sika.database.read(sql.page_as, Thread, query, body.page())
    return JsonResponse([await _shown(sika, user, thread, body) for thread in found])


@router.post("/count")
async def count_threads(body: ThreadFilter, user: Caller, sika: Sika) -> int:
    query = await _matching(sika, user, body)
    if body.values:
        return len(
            await _with_values(sika, user, query, body.values, sql.Page("thread_id", False, MAX_INT, 0))
        )
    return await sika.database.read(sql.count, query)
