"""One running bot: it keeps its connection up, and sees each message through to its reply."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from sika.channels.answers import Answers
from sika.channels.delivery import Delivery
from sika.channels.intake import Intake
from sika.channels.pacing import Pacer, backoff
from sika.channels.platform import CredentialsError, Incoming, Platform, RejectedError, UnreachableError
from sika.config.channels import ChannelName
from sika.errors import UnavailableError
from sika.storage import channels
from sika.storage.channels import BotState, Exchange
from sika.storage.records import now

T = TypeVar("T")

logger = logging.getLogger(__name__)

# A connection that is lost sooner than this does not start the back-off afresh.
_STEADY_SECONDS = 60
_GIVE_UP_AFTER = timedelta(days=1)


class Bot:
    def __init__(self, name: ChannelName, platform: Platform, intake: Intake, answers: Answers) -> None:
        self._name: ChannelName = name
        self._platform = platform
        self._intake = intake
        self._answers = answers
        self._database = intake.database
        self._pacer = Pacer()
        self._tasks = asyncio.TaskGroup()
        self._queues: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def run(self) -> None:
        async with self._platform.opened(), self._tasks:
            for exchange in await self._database.read(channels.open_exchanges, self._name):
                self._tasks.create_task(self._see_through(exchange))
            delays = backoff()
            while True:
                began, wait = time.monotonic(), 0.0
                try:
                    await self._platform.listen(self)
                    problem = "The connection was closed."
                except (UnreachableError, RejectedError) as error:
                    problem, wait = str(error), getattr(error, "retry_after", 0)
                logger.warning("The %s channel will connect again. %s", self._name, problem)
                await self._database.write(channels.report, self._name, BotState.FAILED, problem)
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
            self._tasks.create_task(self._see_through(exchange))

    async def _see_through(self, exchange: Exchange) -> None:
        """Messages are accepted in their order, and so are answers sent. A notice does not wait for them."""
        address = Incoming.model_validate(exchange.message).address(self._name)
        try:
            async with self._queue("intake", address):
                exchange = exchange if exchange.is_accepted else await self._accept(exchange)
            delivery = Delivery(self._database, self._platform, self._pacer, exchange)
            async with self._queue("answers" if exchange.run_id else "notices", address):
                await _patiently(exchange, partial(delivery.complete, self._answers))
        except (RejectedError, UnavailableError) as error:
            if isinstance(error, CredentialsError) and not _is_overdue(exchange):
                # An open connection can outlive them. This ends the bot, and the next one sends the reply.
                raise
            logger.warning("Gave up on a reply in %s: %s", address, error)
        except Exception:
            logger.exception("A reply in %s failed.", address)
        await _patiently(exchange, partial(self._database.write, channels.close_exchange, exchange))

    async def _accept(self, exchange: Exchange) -> Exchange:
        try:
            return await _patiently(
                exchange, partial(self._intake.accept, self._name, self._platform, exchange)
            )
        except Exception:
            logger.exception("A message from %s could not be accepted.", self._name)
            notice = "Something went wrong on the server, so I did nothing. Please send that again."
            return await self._database.write(channels.update_exchange, exchange, notice=notice)

    def _queue(self, kind: str, address: str) -> asyncio.Lock:
        return self._queues.setdefault((kind, address), asyncio.Lock())


def _is_overdue(exchange: Exchange) -> bool:
    return now() - exchange.created_at > _GIVE_UP_AFTER


async def _patiently(exchange: Exchange, step: Callable[[], Awaitable[T]]) -> T:
    delays = backoff()
    while True:
        try:
            return await step()
        except UnavailableError as error:
            if isinstance(error, CredentialsError) or _is_overdue(exchange):
                raise
            logger.warning("A reply in %s has to wait. %s", exchange.channel, error)
            await asyncio.sleep(next(delays))
