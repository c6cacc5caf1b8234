"""Running bots, one for each enabled channel."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from sika.channels import adapters, phrases, scheduled
from sika.channels.delivery import Answers, Delivery
from sika.channels.intake import Intake
from sika.channels.platform import CredentialsError, Incoming, Platform, RejectedError, UnreachableError
from sika.channels.problems import Problem
from sika.channels.rate_limits import RateLimiter, backoff, wait_as_asked
from sika.channels.wording import Wording
from sika.concurrency import AdvisoryLock, every
from sika.config.channels import CHANNEL_NAMES, BotSettings, ChannelName
from sika.errors import SetupError, SikaError, UnavailableError
from sika.storage import channels
from sika.storage.channels import Exchange
from sika.storage.records import BotState, BotStatus, now

T = TypeVar("T")

logger = logging.getLogger(__name__)

# A connection that is lost sooner than this does not start the back-off afresh.
_STEADY_SECONDS = 60
_TICK_SECONDS = 0.5
_GIVE_UP_AFTER = timedelta(days=1)


class Bot:
    """Keeps a platform's connection up, and takes each message through to its reply.

    It also sends the results of schedules, which it finds in the database, whichever node ran them.
    """

    def __init__(self, name: ChannelName, platform: Platform, intake: Intake, answers: Answers) -> None:
        self._name: ChannelName = name
        self._platform = platform
        self._intake = intake
        self._answers = answers
        self._database = intake.database
        self._limiter = RateLimiter()
        self._tasks = asyncio.TaskGroup()
        self._queues: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def run(self) -> None:
        async with self._platform.opened(), self._tasks:
            for exchange in await self._database.read(channels.open_exchanges, self._name):
                self._tasks.create_task(self._handle(exchange))
            self._tasks.create_task(self._watch_schedules())
            delays = backoff()
            while True:
                began, wait = time.monotonic(), 0.0
                try:
                    await self._platform.listen(self)
                    problem = Problem("platform_unreachable", "The connection was closed.")
                except (UnreachableError, RejectedError) as error:
                    problem, wait = Problem.of(error), getattr(error, "retry_after", 0)
                logger.warning("The %s channel will connect again. %s", self._name, problem.message)
                await self._database.write(channels.report, self._name, BotState.FAILED, problem.stored)
                delays = backoff() if time.monotonic() - began > _STEADY_SECONDS else delays
                await asyncio.sleep(max(wait, next(delays)))

    async def connected(self, bot_name: str) -> None:
        logger.info("The %s channel is connected as %s.", self._name, bot_name)
        await self._database.write(channels.report, self._name, BotState.RUNNING, bot_name=bot_name)

    async def receive(self, message: Incoming) -> None:
        address = message.address(self._name)
        if message.is_follow_up and not await self._database.read(channels.conversation_at, address):
            return
        exchange = Exchange(self._name, message.event_id, message.model_dump())
        if await self._database.write(channels.begin_exchange, exchange):
            self._tasks.create_task(self._handle(exchange))

    async def _handle(self, exchange: Exchange) -> None:
        """Accepts a message and sends its reply, both in order. A notice waits for no answer."""
        message = Incoming.model_validate(exchange.message)
        address = message.address(self._name)
        try:
            async with self._queue("intake", address):
                wording = await _retrying(
                    exchange, partial(self._intake.wording_for, self._name, self._platform, message)
                )
                exchange = exchange if exchange.is_accepted else await self._accept(exchange, wording)
            delivery = Delivery(self._database, self._platform, self._limiter, exchange, message, wording)
            async with self._queue("answers" if exchange.run_id else "notices", address):
                await _retrying(exchange, partial(delivery.complete, self._answers))
        except (RejectedError, UnavailableError) as error:
            if isinstance(error, CredentialsError) and not _is_overdue(exchange):
                # An open connection can outlive them. This ends the bot, and the next one sends the reply.
                raise
            logger.warning("Gave up on a reply in %s: %s", address, error)
        except Exception:
            logger.exception("A reply in %s failed.", address)
        await _retrying(exchange, partial(self._database.write, channels.close_exchange, exchange))

    async def _accept(self, exchange: Exchange, wording: Wording) -> Exchange:
        try:
            return await _retrying(
                exchange, partial(self._intake.accept, self._name, self._platform, exchange, wording)
            )
        except Exception:
            logger.exception("A message from %s could not be accepted.", self._name)
            notice = wording.say(phrases.SERVER_FAULT)
            return await self._database.write(channels.update_exchange, exchange, notice=notice)

    async def _watch_schedules(self) -> None:
        """Sends each schedule's results, one at a time and so in order."""
        sending: dict[str | None, asyncio.Task[None]] = {}
        while True:
            # Before the query, or a tick whose task ends during it would be sent again.
            sending = {cron_id: task for cron_id, task in sending.items() if not task.done()}
            with suppress(UnavailableError):
                for exchange in await self._database.read(channels.next_ticks, self._name):
                    if exchange.cron_id not in sending:
                        sending[exchange.cron_id] = self._tasks.create_task(self._send_result(exchange))
            await asyncio.sleep(_TICK_SECONDS)

    async def _send_result(self, exchange: Exchange) -> None:
        """Sends the result of a schedule's tick, and notes on the schedule if that fails."""
        to, problem = scheduled.recipient(exchange), None
        try:
            if _is_overdue(exchange):
                raise UnreachableError("The result could not be sent within a day.")
            wording = await _retrying(
                exchange, partial(self._intake.wording_for, self._name, self._platform, to)
            )
            delivery = scheduled.ScheduledDelivery(
                self._database, self._platform, self._limiter, exchange, to, wording
            )
            await _retrying(exchange, partial(delivery.complete, self._answers))
        except scheduled.WithdrawnError:
            await _retrying(exchange, partial(self._database.write, channels.delete_exchange, exchange))
            return
        except SikaError as error:
            if isinstance(error, CredentialsError) and not _is_overdue(exchange):
                raise
            logger.warning("Gave up on a result of cron %s: %s", exchange.cron_id, error)
            problem = error
        except Exception:
            logger.exception("A result of cron %s could not be sent.", exchange.cron_id)
            problem = SikaError("The server's log says why.")
        await _retrying(exchange, partial(self._database.write, scheduled.close, exchange, problem))

    def _queue(self, kind: str, address: str) -> asyncio.Lock:
        return self._queues.setdefault((kind, address), asyncio.Lock())


def _is_overdue(exchange: Exchange) -> bool:
    return now() - exchange.created_at > _GIVE_UP_AFTER


async def _retrying(exchange: Exchange, step: Callable[[], Awaitable[T]]) -> T:
    """Repeats a step while the platform or the database is away, until the reply is overdue."""

    def may_pass(error: BaseException) -> bool:
        is_outage = isinstance(error, UnavailableError) and not isinstance(error, CredentialsError)
        return is_outage and not _is_overdue(exchange)

    def warn(state: RetryCallState) -> None:
        logger.warning(
            "A reply in %s has to wait. %s", exchange.channel, state.outcome and state.outcome.exception()
        )

    return await AsyncRetrying(retry=retry_if_exception(may_pass), wait=wait_as_asked, before_sleep=warn)(
        step
    )


class BotSupervisor:
    """Starts and stops the bots, in step with the config and with requests to restart."""

    def __init__(self, intake: Intake, answers: Answers, advisory_lock: AdvisoryLock) -> None:
        self._intake = intake
        self._answers = answers
        self._advisory_lock = advisory_lock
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
            wanted = settings.of(name).connection, statuses.get(name, BotStatus(name)).restart_asked_at
            task, started_for = self._bots.get(name, (None, None))
            if task and not task.done():
                if started_for != wanted:
                    _stop(task)
            elif name in enabled:
                self._bots[name] = asyncio.create_task(self._supervise(name, settings.of(name))), wanted
            else:
                self._bots.pop(name, None)

    async def _supervise(self, name: ChannelName, settings: BotSettings) -> None:
        """Runs a bot under its lock, again if it breaks. If the lock is lost, the next tick starts over."""
        with suppress(UnavailableError):
            for attempt, seconds in enumerate(backoff()):
                async with self._advisory_lock(f"channel:{name}"):
                    # A problem stays on show while it is tried again.
                    if not attempt:
                        await self._database.write(channels.report, name, BotState.STARTING)
                    problem = await self._run_until_broken(name, settings)
                    await self._database.write(channels.report, name, BotState.FAILED, problem.stored)
                await asyncio.sleep(seconds)

    async def _run_until_broken(self, name: ChannelName, settings: BotSettings) -> Problem:
        problem = Problem("bot_failed", "The bot broke down. The server's log says why.")
        try:
            platform = await asyncio.to_thread(adapters.load, name, settings)
            await Bot(name, platform, self._intake, self._answers).run()
        except* (SetupError, UnavailableError) as errors:
            problem = Problem.of(errors.exceptions[0])
            logger.warning("The %s channel is not running. %s", name, problem.message)
        except* Exception:
            logger.exception("The %s channel broke down.", name)
        return problem


def _stop(task: asyncio.Task[None]) -> None:
    """Cancels a task, but only once, or its clean-up would be cut short."""
    if not task.cancelling():
        task.cancel()
