"""The sweep that settles whatever a crash or a failed write left behind."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sika.config.live import LiveConfig
from sika.runtime.bridge import StreamBridge
from sika.runtime.removal import ThreadRemover
from sika.runtime.runs import RunManager

logger = logging.getLogger(__name__)


@asynccontextmanager
async def upkeep(
    config: LiveConfig, runs: RunManager, remover: ThreadRemover, bridge: StreamBridge
) -> AsyncIterator[None]:
    async def sweep_forever() -> None:
        while True:
            await asyncio.sleep(config.settings.runs.sweep_seconds)
            try:
                bridge.expire()
                await runs.recover()
                await remover.sweep(config.settings.stream_bridge.stream_ttl_seconds)
            except Exception:
                logger.exception("The sweep failed, and will be tried again.")

    await runs.recover()
    sweeping = asyncio.create_task(sweep_forever())
    try:
        yield
    finally:
        sweeping.cancel()
        await runs.drain()
