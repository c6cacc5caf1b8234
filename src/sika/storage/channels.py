"""Queries on chat channels."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, and_, func, select

from sika.errors import NotFoundError
from sika.storage import crons
from sika.storage.records import BotState, BotStatus, Json, User, now
from sika.storage.sql import all_as, columns_of, first_as, select_as, upsert
from sika.storage.tables import channel_codes as codes
from sika.storage.tables import channel_conversations as conversations
from sika.storage.tables import channel_exchanges as exchanges
from sika.storage.tables import channel_links as links
from sika.storage.tables import channel_statuses as statuses
from sika.storage.tables import users

# Well beyond the day for which a platform may deliver an event again.
_REMEMBERED = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class Link:
    link_id: str
    channel: str
    sender_id: str
    sender_name: str
    owner_id: str
    created_at: datetime
    chat_id: str | None  # of the sender's direct chat with the bot, once they have written there
    locale: str  # as their last message there gave it


@dataclass(frozen=True, slots=True)
class Conversation:
    address: str
    owner_id: str
    thread_id: str
    model_name: str | None = None


@dataclass(frozen=True, slots=True)
class Exchange:
    """A received message and its reply, which is a notice or the answer of a run.

    With a `cron_id`, a tick of that cron takes the place of the message.
    """

    channel: str
    event_id: str
    message: Json
    created_at: datetime = field(default_factory=now)
    notice: str | None = None
    owner_id: str | None = None
    run_id: str | None = None
    reply_id: str | None = None  # the platform's id of the message that is edited while the answer streams
    parts_sent: int = 0
    cron_id: str | None = None

    @property
    def is_accepted(self) -> bool:
        return bool(self.notice or self.run_id)


def all_statuses(db: Connection) -> dict[str, BotStatus]:
    return {
        status.channel: status for status in all_as(BotStatus, db.execute(select_as(BotStatus, statuses)))
    }


def report(db: Connection, /, channel: str, state: BotState, error: str | None = None, **more: Any) -> None:
    upsert(db, statuses, {"channel": channel}, {"state": state.value, "error": error, **more})


def replace_code(db: Connection, channel: str, owner_id: str, digest: str, expires_at: datetime) -> None:
    db.execute(codes.delete().where(codes.c.channel == channel, codes.c.owner_id == owner_id))
    db.execute(
        codes.insert().values(digest=digest, channel=channel, owner_id=owner_id, expires_at=expires_at)
    )


def use_code(db: Connection, channel: str, digest: str) -> str | None:
    """Uses a code up, and returns whose it was."""
    used = codes.delete().where(
        codes.c.digest == digest, codes.c.channel == channel, codes.c.expires_at > now()
    )
    owner_id: str | None = db.scalar(used.returning(codes.c.owner_id))
    return owner_id


def link(db: Connection, channel: str, sender_id: str, sender_name: str, owner_id: str) -> None:
    """Links a sender, in place of any earlier link. Crons go on delivering only if the owner is the same."""
    earlier, link_id = link_of(db, channel, sender_id), str(uuid4())
    changed = {"link_id": link_id, "sender_name": sender_name, "owner_id": owner_id, "created_at": now()}
    upsert(db, links, {"channel": channel, "sender_id": sender_id}, changed)
    if earlier and earlier.owner_id == owner_id:
        crons.move_delivery(db, earlier.link_id, link_id)
    elif earlier:
        crons.stop_delivery(db, earlier.link_id)


def link_of(db: Connection, channel: str, sender_id: str) -> Link | None:
    query = select_as(Link, links).where(links.c.channel == channel, links.c.sender_id == sender_id)
    return first_as(Link, db.execute(query))


def find_link(db: Connection, owner_id: str, link_id: str) -> Link | None:
    query = select_as(Link, links).where(links.c.owner_id == owner_id, links.c.link_id == link_id)
    return first_as(Link, db.execute(query))


def note_direct_chat(db: Connection, channel: str, sender_id: str, chat_id: str, locale: str) -> None:
    """Notes on a sender's link, if they have one, where the bot can write to them unasked."""
    own = links.update().where(links.c.channel == channel, links.c.sender_id == sender_id)
    db.execute(own.values(chat_id=chat_id, locale=locale))


def linked_user(db: Connection, channel: str, sender_id: str) -> User | None:
    query = (
        select_as(User, users).join(links).where(links.c.channel == channel, links.c.sender_id == sender_id)
    )
    return first_as(User, db.execute(query))


def links_of(db: Connection, owner_id: str) -> list[Link]:
    query = select_as(Link, links).where(links.c.owner_id == owner_id).order_by(links.c.created_at)
    return all_as(Link, db.execute(query))


def unlink(db: Connection, owner_id: str, link_id: str) -> None:
    if not db.execute(
        links.delete().where(links.c.owner_id == owner_id, links.c.link_id == link_id)
    ).rowcount:
        raise NotFoundError("Connection", link_id)
    crons.stop_delivery(db, link_id)


def conversation_at(db: Connection, address: str) -> Conversation | None:
    query = select_as(Conversation, conversations).where(conversations.c.address == address)
    return first_as(Conversation, db.execute(query))


def save_conversation(db: Connection, conversation: Conversation) -> Conversation:
    changed = columns_of(conversation)
    upsert(db, conversations, {"address": changed.pop("address")}, changed)
    return conversation


def begin_exchange(db: Connection, exchange: Exchange) -> bool:
    """Stores a message. False if its event has been here before."""
    db.execute(exchanges.delete().where(exchanges.c.created_at < now() - _REMEMBERED))
    if db.execute(select(exchanges.c.event_id).where(_is(exchange))).first():
        return False
    db.execute(exchanges.insert(), columns_of(exchange))
    return True


def open_exchanges(db: Connection, channel: str) -> list[Exchange]:
    """Lists the received messages that still wait for all or a part of their reply."""
    query = select_as(Exchange, exchanges).where(
        exchanges.c.channel == channel, exchanges.c.message.is_not(None), exchanges.c.cron_id.is_(None)
    )
    return all_as(Exchange, db.execute(query.order_by(exchanges.c.created_at)))


def next_ticks(db: Connection, channel: str) -> list[Exchange]:
    """Lists the oldest tick of each cron, among those whose results are still to be sent."""
    oldest = (
        select(exchanges.c.cron_id, exchanges.c.channel, func.min(exchanges.c.created_at).label("created_at"))
        .where(exchanges.c.cron_id.is_not(None))
        .group_by(exchanges.c.cron_id, exchanges.c.channel)
        .subquery()
    )
    is_oldest = and_(*(exchanges.c[column.name] == column for column in oldest.c))
    query = select_as(Exchange, exchanges).join(oldest, is_oldest)
    # Filtered here, or the database would go through all of the channel's messages of the week.
    return [tick for tick in all_as(Exchange, db.execute(query)) if tick.channel == channel]


def lock_exchange(db: Connection, exchange: Exchange) -> Exchange:
    return Exchange(*db.execute(select_as(Exchange, exchanges).where(_is(exchange)).with_for_update()).one())


def update_exchange(db: Connection, /, exchange: Exchange, **changes: Any) -> Exchange:
    db.execute(exchanges.update().where(_is(exchange)).values(changes))
    return replace(exchange, **changes)


def close_exchange(db: Connection, exchange: Exchange) -> None:
    """Forgets what was said, and keeps only the event's id."""
    update_exchange(db, exchange, message=None, notice=None)


def delete_exchange(db: Connection, exchange: Exchange) -> None:
    db.execute(exchanges.delete().where(_is(exchange)))


def _is(exchange: Exchange) -> ColumnElement[bool]:
    return and_(exchanges.c.channel == exchange.channel, exchanges.c.event_id == exchange.event_id)
