"""Figures for Prometheus."""

import asyncio

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from sika.api.dependencies import Caller, Sika
from sika.errors import ForbiddenError
from sika.storage import runs

router = APIRouter(tags=["server"])


@router.get("/metrics")
async def metrics(sika: Sika, user: Caller) -> PlainTextResponse:
    """Of every process that shares this home, in Prometheus's text format."""
    if not (user.is_admin or user.email in map(str.lower, sika.config.settings.metrics.readers)):
        raise ForbiddenError("Only an admin, or a user who is listed in metrics.readers, may do this.")
    active = await sika.database.read(runs.count_active)
    text = await asyncio.to_thread(sika.telemetry.shared_metrics.exposition, active)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
