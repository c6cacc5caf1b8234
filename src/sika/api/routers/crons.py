"""Runs on a schedule."""

from dataclasses import replace
from uuid import uuid4

from fastapi import Response
from sqlalchemy import Connection

from sika.api.dependencies import Caller, Services, Sika, ThreadId, Unvetted
from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import selected, shown
from sika.api.schemas.crons import CronCreate, CronFilter, CronOut, CronPatch, CronSearch
from sika.api.vetting import vetted_run
from sika.errors import InvalidInputError
from sika.runtime.graph_user import remembered
from sika.runtime.runs.request import RunSpec
from sika.storage import assistants, crons, sql
from sika.storage.records import Cron, Json, User, now

router = new_router("crons")


_TIMING = ("schedule", "timezone", "end_time", "enabled", "on_run_completed")


def _shown(cron: Cron) -> Json:
    return shown(cron, CronOut, user_id=cron.owner_id, now=now())


def _metadata_left(value: Json, sent: Json) -> Json:
    """A handler finds it in two places, and its change in either must win over what the client sent."""
    changed = {key: item for key, item in value["metadata"].items() if (key, item) not in sent.items()}
    in_payload: Json = value["payload"].get("metadata", {})
    removed = sent.keys() - value["metadata"].keys()
    return {key: item for key, item in in_payload.items() if key not in removed} | changed


async def _made(
    sika: Services, user: User, cron_id: str, thread_id: str | None, body: CronPatch
) -> tuple[User, Cron]:
    """Its runs start with no request behind them, so the handlers are asked about them now."""
    if thread_id and body.on_run_completed == "delete":
        raise InvalidInputError("on_run_completed", "only a cron without a thread deletes its threads")
    if body.input is None and thread_id is None:
        raise InvalidInputError("input", "each run starts on a new thread, and needs an input")
    order = RunSpec(
        thread_id=thread_id or str(uuid4()),
        assistant_id=body.assistant,
        request=body.request(),
        metadata=body.metadata,
    )
    user, order = await vetted_run(sika, user, order)
    assistant = await sika.database.read(
        assistants.get, order.assistant_owner or user.user_id, order.assistant_id
    )
    payload = order.request.model_dump(exclude_defaults=True) | {
        "assistant_id": assistant.assistant_id,
        "multitask_strategy": body.multitask_strategy,
    }
    return user, Cron(
        cron_id=cron_id,
        owner_id=user.user_id,
        assistant_id=assistant.assistant_id,
        thread_id=thread_id,
        payload=payload,
        metadata=order.metadata,
        next_run_date=None,
        visitor=remembered(user),
        created_at=now(),
        updated_at=now(),
        **body.model_dump(include={*_TIMING}),
    )


async def _create(sika: Services, user: User, thread_id: str | None, body: CronCreate) -> Response:
    cron_id = str(uuid4())
    value: Json = body.model_dump(include={"schedule", "end_time", "metadata"}) | {
        "cron_id": cron_id,
        "thread_id": thread_id,
    }
    value |= {"user_id": user.user_id, "payload": body.model_dump(exclude_defaults=True)}
    await sika.policy.ask(user, "crons", "create", value)
    body = CronCreate.model_validate(value["payload"] | {"metadata": _metadata_left(value, body.metadata)})
    user, cron = await _made(sika, user, cron_id, thread_id, body)
    return JsonResponse(
        _shown(await sika.database.write(lambda db: crons.add(db, sika.crons.checked(db, user, cron))))
    )


async def _matching(sika: Services, user: User, body: CronFilter) -> sql.Query:
    reach = await sika.policy.ask(
        user, "crons", "search", body.model_dump() | {"metadata": body.metadata or {}}
    )
    named = await sika.database.read(assistants.find, user.user_id, body.assistant_id or "")
    filters = body.model_dump(include={*CronFilter.model_fields})
    if named:
        filters["assistant_id"] = named.assistant_id
    return crons.matching(reach, **filters)


@router.post("/runs/crons", response_model=CronOut)
async def create_cron(body: CronCreate, user: Caller, sika: Sika) -> Response:
    """Each run gets a new thread, which stays only with `on_run_completed: keep`."""
    return await _create(sika, user, None, body)


@router.post("/threads/{thread_id}/runs/crons", response_model=CronOut)
async def create_thread_cron(thread_id: ThreadId, body: CronCreate, user: Unvetted, sika: Sika) -> Response:
    return await _create(sika, user, thread_id, body)


@router.post("/runs/crons/search", response_model=list[CronOut])
async def search_crons(body: CronSearch, user: Caller, sika: Sika) -> Response:
    found = await sika.database.read(sql.page_as, Cron, await _matching(sika, user, body), body.page())
    return JsonResponse([selected(_shown(cron), body.select) for cron in found])


@router.post("/runs/crons/count")
async def count_crons(body: CronFilter, user: Caller, sika: Sika) -> int:
    return await sika.database.read(sql.count, await _matching(sika, user, body))


@router.get("/runs/crons/{cron_id}", response_model=CronOut)
async def get_cron(cron_id: str, user: Caller, sika: Sika) -> Response:
    user = await sika.policy.acting_on(user, "crons", "read", cron_id, {"cron_id": cron_id})
    return JsonResponse(_shown(await sika.database.read(crons.get, user.user_id, cron_id)))


@router.patch("/runs/crons/{cron_id}", response_model=CronOut)
async def update_cron(cron_id: str, body: CronPatch, user: Caller, sika: Sika) -> Response:
    given = body.model_dump(exclude_unset=True)
    value: Json = {
        "cron_id": cron_id,
        "schedule": given.get("schedule"),
        "payload": given,
        "metadata": body.model_dump()["metadata"],
    }
    owner = await sika.policy.acting_on(user, "crons", "update", cron_id, value)
    old = await sika.database.read(crons.get, owner.user_id, cron_id)
    whole = old.payload | {name: getattr(old, name) for name in _TIMING} | value["payload"]
    whole["metadata"] = old.metadata | _metadata_left(value, body.metadata)
    _, new = await _made(sika, user, cron_id, old.thread_id, CronPatch.model_validate(whole))

    def update(db: Connection) -> Cron:
        current = crons.get(db, owner.user_id, cron_id, lock=True)
        changed = sika.crons.checked(
            db, owner, replace(new, owner_id=old.owner_id, created_at=old.created_at)
        )
        return crons.update(db, current, **sql.columns_of(changed))

    return JsonResponse(_shown(await sika.database.write(update)))


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete_cron(cron_id: str, user: Caller, sika: Sika) -> None:
    user = await sika.policy.acting_on(user, "crons", "delete", cron_id, {"cron_id": cron_id})
    await sika.database.write(crons.delete, user.user_id, cron_id)
