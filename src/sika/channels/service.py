"""Keeps a bot running for each enabled channel, in step with the config and with requests to restart."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sika.channels import adapters
from sika.channels.answers import Answers
from sika.channels.bot import Bot
from sika.channels.intake import Intake
from sika.channels.pacing import backoff
from sika.config.channels import CHANNEL_NAMES, BotSettings, ChannelName
from sika.errors import SetupError, UnavailableError
from sika.runtime.upkeep import Alone, every
from sika.storage import channels
from sika.storage.channels import BotState, Status

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5


class Channels:
    def __init__(self, intake: Intake, answers: Answers, alone: Alone) -> None:
        self._intake = intake
        self._answers = answers
        self._alone = alone
        self._config = intake.config
        self._database = intake.database
        # Each with what it was started for.
        self._bots: dict[ChannelName, tuple[asyncio.Task[None], object]] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with every(lambda: _TICK_SECONDS, [self._reconcile]):
                yield
        finally:
            tasks = [task for task, _ in self._bots.values()]
            for task in tasks:
                _stop(task)
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _reconcile(self) -> None:
        if self._bots:
            # Otherwise only a request would, and a server that just runs bots gets none.
            await self._config.refresh()
        settings = self._config.settings.channels
        enabled = [name for name in CHANNEL_NAMES if settings.of(name).enabled]
        statuses = await self._database.read(channels.all_statuses) if enabled else {}
        for name in CHANNEL_NAMES:
            wanted = settings.of(name).connection, statuses.get(name, Status(name)).restart_asked_at
            task, started_for = self._bots.get(name, (None, None))
            if task and not task.done():
                if started_for != wanted:
                    _stop(task)
            elif name in enabled:
                self._bots[name] = asyncio.create_task(self._keep(name, settings.of(name))), wanted
            else:
                self._bots.pop(name, None)

    async def _keep(self, name: ChannelName, settings: BotSettings) -> None:
        """When the turn or the database is lost it ends, and the next tick starts it again."""
        with suppress(UnavailableError):
            for attempt, seconds in enumerate(backoff()):
                async with self._alone(f"channel:{name}"):
                    # A problem stays on show while it is tried again.
                    if not attempt:
                        await self._database.write(channels.report, name, BotState.STARTING)
                    problem = await self._run_until_broken(name, settings)
                    await self._database.write(channels.report, name, BotState.FAILED, problem)
                await asyncio.sleep(seconds)

    async def _run_until_broken(self, name: ChannelName, settings: BotSettings) -> str:
        problem = "The bot broke down. The server's log says why."
        try:
            platform = await asyncio.to_thread(adapters.load, name, settings)
            await Bot(name, platform, self._intake, self._answers).run()
        except* (SetupError, UnavailableError) as errors:
            problem = str(errors.exceptions[0])
            logger.warning("The %s channel is not running. %s", name, problem)
        except* Exception:
            logger.exception("The %s channel broke down.", name)
        return problem


def _stop(task: asyncio.Task[None]) -> None:
    """Once only, or its clean-up would be cut short."""
    if not task.cancelling():
        task.cancel()
