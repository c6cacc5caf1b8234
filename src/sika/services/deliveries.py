"""Where a schedule's results go in a chat app, and the record of each one that a bot is to send."""

from uuid import uuid4

from pydantic import BaseModel
from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.config.channels import CHANNEL_NAMES, ChannelSettings
from sika.errors import ForbiddenError, InvalidInputError, SikaError
from sika.storage import channels, crons
from sika.storage.channels import Exchange, Link
from sika.storage.records import Cron, Json, Run

_MAX_TITLE_CHARS = 120


class Tick(BaseModel):
    """What a bot has to know of a schedule's tick. It is stored as the `message` of an exchange."""

    title: str  # the start of the task, and empty if the input is not one message
    sender_id: str
    chat_id: str
    locale: str
    refusal: Json | None  # the `code`, `params` and `message` of why no run was started


def destination(db: Connection, settings: ChannelSettings, user_id: str, link_id: str) -> Link:
    """Finds one of a user's links, and raises unless a bot may write to it now."""
    if not (link := channels.find_link(db, user_id, link_id)):
        problem = "expected the id of one of your connections, from GET /api/channels/connections"
        raise InvalidInputError("deliver_to", problem).coded("link_not_found")
    if Principal.load(db, user_id).account.is_disabled:
        raise ForbiddenError("The account is disabled.").coded("account_disabled")
    if not any(name == link.channel and settings.of(name).enabled for name in CHANNEL_NAMES):
        problem = f"the {link.channel} channel is not enabled"
        raise InvalidInputError("deliver_to", problem).coded("channel_disabled")
    if not link.chat_id:
        problem = "the user has to send the bot a direct message first, so that it knows where to write"
        raise InvalidInputError("deliver_to", problem).coded("no_direct_chat")
    return link


def enqueue(db: Connection, settings: ChannelSettings, cron: Cron, outcome: Run | SikaError) -> None:
    """Records that a tick's run or refusal is to be sent, in the transaction that uses the tick."""
    if not cron.deliver_to:
        return
    try:
        link = destination(db, settings, cron.actor_id, cron.deliver_to)
    except SikaError as error:
        crons.note_delivery(db, cron.cron_id, error)
        return
    owner_id = run_id = refusal = None
    if isinstance(outcome, Run):
        owner_id, run_id = outcome.owner_id, outcome.run_id
    else:
        refusal = {"code": outcome.code, "params": dict(outcome.params), "message": str(outcome)}
    tick = Tick(
        title=_title(cron),
        sender_id=link.sender_id,
        chat_id=link.chat_id or "",
        locale=link.locale,
        refusal=refusal,
    )
    exchange = Exchange(
        link.channel, str(uuid4()), tick.model_dump(), owner_id=owner_id, run_id=run_id, cron_id=cron.cron_id
    )
    channels.begin_exchange(db, exchange)


def _title(cron: Cron) -> str:
    match cron.payload.get("input"):
        case {"messages": str(text) | [str(text)] | [{"content": str(text)}]}:
            line = " ".join(text.split())
            return line if len(line) <= _MAX_TITLE_CHARS else f"{line[:_MAX_TITLE_CHARS]}…"
    return ""
