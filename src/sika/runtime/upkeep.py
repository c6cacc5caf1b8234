"""Work that is done again and again, for as long as the server runs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from sika.errors import UnavailableError

logger = logging.getLogger(__name__)

Chore = Callable[[], Awaitable[object]]


@asynccontextmanager
async def every(seconds: Callable[[], float], chores: Sequence[Chore]) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds())
            for chore in chores:
                try:
                    await chore()
                except UnavailableError as error:
                    logger.debug("A chore has to wait: %s", error)
                except Exception:
                    logger.exception("A chore failed, and will be tried again.")

    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        repeating.cancel()
