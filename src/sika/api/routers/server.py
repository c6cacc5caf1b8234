"""How the server itself is doing."""

import asyncio

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from langgraph.version import __version__ as langgraph_version
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from sika.api.dependencies import Admin, Caller, Sika
from sika.storage.records import Json

router = APIRouter(tags=["server"])


class ConfigStatus(BaseModel):
    file: str | None
    error: str | None
    restart_required: list[str]
    unknown_keys: list[str]
    notices: list[str]


@router.get("/health")
async def health() -> dict[str, str]:
    return {"status": "healthy"}


@router.get("/ready")
async def ready(sika: Sika) -> dict[str, str]:
    """503 while this process should be sent no requests. `/health` says only that it is alive."""
    await sika.runs.require_ready()
    return {"status": "ready"}


@router.get("/metrics")
async def metrics(sika: Sika, caller: Caller) -> PlainTextResponse:
    """The figures of every process that shares this home, in Prometheus's text format."""
    text = await asyncio.to_thread(
        sika.telemetry.shared_metrics.exposition, await sika.runs.count_active(caller)
    )
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/ok")
@router.get("/api/ok")
async def ok() -> dict[str, bool]:
    return {"ok": True}


@router.get("/api/info")
async def info(request: Request) -> Json:
    """What the LangGraph clients may count on."""
    flags = {"assistants": True, "crons": True, "stream_lifecycle": True, "strict_resume": True}
    return {"version": request.app.version, "langgraph_py_version": langgraph_version, "flags": flags}


@router.get("/api/config/status")
async def config_status(sika: Sika, _: Admin) -> ConfigStatus:
    """Whether the last edit of the config took effect, and if not, why."""
    config = sika.config
    return ConfigStatus(
        file=str(config.path) if config.path else None,
        error=config.error,
        restart_required=config.restart_required,
        unknown_keys=config.unknown_keys,
        notices=config.notices,
    )
