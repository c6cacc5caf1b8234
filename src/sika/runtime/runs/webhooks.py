"""Webhooks: a durable job tells an address that a run has ended."""

from ipaddress import ip_address, ip_network

import aiohttp
from yarl import URL

from sika.config.live import LiveConfig
from sika.config.settings import Settings
from sika.errors import InvalidInputError, SikaError
from sika.net import Network, PrivateAddressError, is_allowed_address, public_session
from sika.runtime import wire
from sika.runtime.jobs import JobError, JobKind
from sika.runtime.threads.state import ThreadStates
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.records import Job, Run, now

_SECONDS = 20
_SENT = (
    "run_id", "thread_id", "assistant_id", "status", "error", "metadata", "kwargs", "multitask_strategy",
    "created_at", "updated_at",
)  # fmt: skip


def check_address(address: str, settings: Settings) -> None:
    """Refuses an address that is plainly bad. A host name is checked only when it is resolved."""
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
    if not is_allowed_address(url.host, _allowed(settings)):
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


def webhook_job(config: LiveConfig, database: Database, states: ThreadStates) -> JobKind:
    async def post(run: Run) -> None:
        body = {name: getattr(run, name) for name in _SENT} | {
            "run_started_at": run.started_at,
            "run_ended_at": run.ended_at,
            "webhook_sent_at": now(),
            "values": None if run.error else await states.values_after(run),
        }
        async with public_session(_allowed(config.settings), _SECONDS) as http:
            data = aiohttp.BytesPayload(wire.encode(body), content_type="application/json")
            (await http.post(run.kwargs["webhook"], data=data, raise_for_status=True)).release()

    async def handle(job: Job) -> None:
        try:
            if run := await database.read(runs.by_id, job.run_id or ""):
                await post(run)
        except Exception as error:
            # The address may hold a secret, and aiohttp's messages quote it.
            cause = getattr(error, "status", error if isinstance(error, SikaError) else type(error).__name__)
            raise JobError(str(cause), is_final=isinstance(error, PrivateAddressError)) from None

    return JobKind(handle, lambda: config.settings.runs.webhook_attempts)
