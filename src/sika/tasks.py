"""Ends asyncio tasks."""

import asyncio
from collections.abc import Collection

INSIST_SECONDS = 0.5


async def stop_all(tasks: Collection[asyncio.Task[None]]) -> None:
    """Insists, since network clients can swallow a cancellation, as Python 3.11's `wait_for` does."""
    while tasks := [task for task in tasks if not task.done()]:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=INSIST_SECONDS)
