"""Work that is done again and again, for as long as the server runs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from sika.errors import UnavailableError
from sika.tasks import stop_all

logger = logging.getLogger(__name__)

Chore = Callable[[], Awaitable[object]]
# A block that one node is in at a time. It raises UnavailableError if the node loses its turn.
Alone = Callable[[str], AbstractAsyncContextManager[None]]


@asynccontextmanager
async def every(
    seconds: Callable[[], float],
    chores: Sequence[Chore],
    within: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
) -> AsyncIterator[None]:
    async def repeat() -> None:
        while True:
            with suppress(UnavailableError):
                async with within():
                    while True:
                        await asyncio.sleep(seconds())
                        await _do(chores)
            await asyncio.sleep(seconds())

    repeating = asyncio.create_task(repeat())
    try:
        yield
    finally:
        await stop_all([repeating])


async def _do(chores: Sequence[Chore]) -> None:
    for chore in chores:
        try:
            await chore()
        except UnavailableError as error:
            logger.debug("A chore has to wait: %s", error)
        except Exception:
            logger.exception("A chore failed, and will be tried again.")
