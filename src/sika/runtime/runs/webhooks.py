"""Tells an address that a run has ended. Each is tried until it is taken, across restarts too."""

import asyncio
import logging
from contextlib import suppress
from datetime import datetime, timedelta
from ipaddress import ip_address, ip_network

import aiohttp
from yarl import URL

from sika.config.live import LiveConfig
from sika.config.settings import Settings
from sika.errors import InvalidInputError, SikaError, UnavailableError
from sika.net import Network, PrivateAddressError, is_reachable, public_session
from sika.runtime import wire
from sika.runtime.threads.state import ThreadStates
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.records import Run, now

logger = logging.getLogger(__name__)

_SECONDS = 20
_AT_ONCE = 50
_SENT = (
    "run_id", "thread_id", "assistant_id", "status", "error", "metadata", "kwargs", "multitask_strategy",
    "created_at", "updated_at",
)  # fmt: skip


def check_address(address: str, settings: Settings) -> None:
    """What can be told at once. A name is checked when it is used."""
    try:
        url = URL(address)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InvalidInputError("webhook", "expected an address that begins with http:// or https://")
    try:
        ip_address(url.host)
    except ValueError:
        return
    if not is_reachable(url.host, _allowed(settings)):
        raise InvalidInputError("webhook", "the address is private, and not in runs.webhook_allowed_networks")


def _allowed(settings: Settings) -> list[Network]:
    fetching = (
        tool.arguments.get("allowed_networks") or ()
        for tool in settings.tools or ()
        if tool.name == "web_fetch"
    )
    return [
        *settings.runs.webhook_allowed_networks,
        *(ip_network(net) for listed in fetching for net in listed),
    ]


class Webhooks:
    def __init__(self, config: LiveConfig, database: Database, states: ThreadStates) -> None:
        self._config = config
        self._database = database
        self._states = states
        self._sending: set[asyncio.Task[None]] = set()

    async def send_due(self) -> None:
        if await self._database.read(runs.has_webhooks_due):
            room = _AT_ONCE - len(self._sending)
            # Long enough for this try to end, so that only a crash makes it count.
            in_case = now() + timedelta(seconds=2 * _SECONDS)
            for run in await self._database.write(runs.claim_webhooks, in_case, room):
                self._sending.add(task := asyncio.create_task(self._send(run)))
                task.add_done_callback(self._sending.discard)

    def close(self) -> None:
        for task in self._sending:
            task.cancel()

    async def _send(self, run: Run) -> None:
        next_try: datetime | None = None
        try:
            await self._post(run)
        except Exception as error:
            is_last = run.webhook_attempts + 1 >= self._config.settings.runs.webhook_attempts
            if is_last or isinstance(error, PrivateAddressError):
                # The address may hold a secret, and aiohttp's messages quote it.
                cause = getattr(
                    error, "status", error if isinstance(error, SikaError) else type(error).__name__
                )
                logger.warning("The webhook of run %s was given up: %s", run.run_id, cause)
            else:
                next_try = now() + timedelta(seconds=min(3600, 4**run.webhook_attempts))
        with suppress(UnavailableError):
            await self._database.write(runs.set_webhook_due, run.run_id, next_try)

    async def _post(self, run: Run) -> None:
        body = {name: getattr(run, name) for name in _SENT} | {
            "run_started_at": run.started_at,
            "run_ended_at": run.ended_at,
            "webhook_sent_at": now(),
            "values": None if run.error else await self._states.values_after(run),
        }
        async with public_session(_allowed(self._config.settings), _SECONDS) as http:
            data = aiohttp.BytesPayload(wire.encode(body), content_type="application/json")
            (await http.post(run.kwargs["webhook"], data=data, raise_for_status=True)).release()
