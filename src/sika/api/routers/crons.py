"""Runs on a schedule."""

from fastapi import Response

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import selected, shown
from sika.api.schemas.crons import CronCreate, CronFilter, CronOut, CronPatch, CronSearch
from sika.storage.records import Cron, Json, now

router = new_router("crons")


def _shown(cron: Cron) -> Json:
    return shown(cron, CronOut, user_id=cron.owner_id, now=now())


@router.post("/runs/crons", response_model=CronOut)
async def create_cron(body: CronCreate, caller: Caller, sika: Sika) -> Response:
    """Each run gets a new thread, which stays only with `on_run_completed: keep`."""
    sent = body.model_dump(exclude_defaults=True)
    return JsonResponse(_shown(await sika.schedules.create(caller, None, sent, CronCreate.model_validate)))


@router.post("/threads/{thread_id}/runs/crons", response_model=CronOut)
async def create_thread_cron(thread_id: ThreadId, body: CronCreate, caller: Caller, sika: Sika) -> Response:
    sent = body.model_dump(exclude_defaults=True)
    return JsonResponse(
        _shown(await sika.schedules.create(caller, thread_id, sent, CronCreate.model_validate))
    )


@router.post("/runs/crons/search", response_model=list[CronOut])
async def search_crons(body: CronSearch, caller: Caller, sika: Sika) -> Response:
    found = await sika.schedules.search(caller, body.model_dump(), body.page())
    return JsonResponse([selected(_shown(cron), body.select) for cron in found])


@router.post("/runs/crons/count")
async def count_crons(body: CronFilter, caller: Caller, sika: Sika) -> int:
    return await sika.schedules.count(caller, body.model_dump())


@router.get("/runs/crons/{cron_id}", response_model=CronOut)
async def get_cron(cron_id: str, caller: Caller, sika: Sika) -> Response:
    return JsonResponse(_shown(await sika.schedules.get(caller, cron_id)))


@router.patch("/runs/crons/{cron_id}", response_model=CronOut)
async def update_cron(cron_id: str, body: CronPatch, caller: Caller, sika: Sika) -> Response:
    sent = body.model_dump(exclude_unset=True)
    return JsonResponse(_shown(await sika.schedules.update(caller, cron_id, sent, CronPatch.model_validate)))


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete_cron(cron_id: str, caller: Caller, sika: Sika) -> None:
    await sika.schedules.delete(caller, cron_id)
