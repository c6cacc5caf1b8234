"""Who may talk to a bot, and as which user."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection

from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.auth.tokens import digest
from sika.channels.platform import Incoming
from sika.config.channels import BotSettings
from sika.errors import ForbiddenError, NotFoundError
from sika.storage import channels, users
from sika.storage.database import Database
from sika.storage.records import BotState, BotStatus, User, now

CODE_SECONDS = 600


@dataclass(frozen=True)
class ChannelService:
    """What the API offers of the channels: their status, and each user's links to them."""

    _database: Database

    async def statuses(self) -> dict[str, BotStatus]:
        return await self._database.read(channels.all_statuses)

    async def restart(self, channel: str) -> None:
        """Asks for a restart through the database, where whichever server runs the bot sees it."""
        await self._database.write(channels.report, channel, BotState.STARTING, restart_asked_at=now())

    async def links(self, principal: Principal) -> list[channels.Link]:
        return await self._database.read(channels.links_of, principal.user_id)

    async def unlink(self, principal: Principal, link_id: str) -> None:
        await self._database.write(channels.unlink, principal.user_id, link_id)
        audit("chat_unlinked", user=principal.email, connection_id=link_id)

    async def new_code(self, principal: Principal, channel: str) -> str:
        """Replaces the user's code for /connect. It is too long to guess, so tries are not counted."""
        code, expires_at = secrets.token_hex(12), now() + timedelta(seconds=CODE_SECONDS)
        await self._database.write(
            channels.replace_code, channel, principal.user_id, digest(code), expires_at
        )
        return code


def redeem(db: Connection, channel: str, message: Incoming, code: str) -> User:
    """Links a sender to the user whose code they sent."""
    owner_id = channels.use_code(db, channel, digest(code.lower()))
    if owner_id is None:
        raise ForbiddenError("The code is wrong, used or expired.").coded("link_code_invalid")
    user = _enabled(users.get(db, owner_id))
    channels.link(db, channel, message.sender_id, message.sender_name, owner_id)
    if not message.is_group:
        channels.note_direct_chat(db, channel, message.sender_id, message.chat_id, message.sender_locale)
    audit("chat_linked", user=user.email, channel=channel, sender=message.sender_id)
    return user


def user_for(db: Connection, channel: str, settings: BotSettings, sender_id: str) -> User:
    """Finds who a sender acts as: a linked user, or an account of their own if the config allows them."""
    if linked := channels.linked_user(db, channel, sender_id):
        return _enabled(linked)
    if sender_id not in settings.allowed_users:
        problem = f"{sender_id} is neither linked nor in channels.{channel}.allowed_users."
        raise ForbiddenError(problem).coded("sender_unknown", sender=sender_id)
    return _enabled(_chat_account(db, f"{sender_id} ({channel})"))


def current_link(db: Connection, channel: str, message: Incoming) -> channels.Link | None:
    """Finds the sender's link, and notes on it where and in which language a direct message came."""
    link, seen = channels.link_of(db, channel, message.sender_id), (message.chat_id, message.sender_locale)
    if link and not message.is_group and (link.chat_id, link.locale) != seen:
        channels.note_direct_chat(db, channel, message.sender_id, *seen)
    return link


def is_admin(db: Connection, channel: str, sender_id: str) -> bool:
    user = channels.linked_user(db, channel, sender_id)
    return user is not None and user.is_admin and not user.is_disabled


def _chat_account(db: Connection, name: str) -> User:
    """Finds or adds a sender's account. Its name is no email address, so nobody can log in or claim it."""
    user_id = f"chat-{digest(name)[:32]}"
    try:
        return users.get(db, user_id)
    except NotFoundError:
        return users.add(db, User(user_id, name, is_admin=False), None)


def _enabled(user: User) -> User:
    if user.is_disabled:
        raise ForbiddenError("The account is disabled.").coded("account_disabled")
    return user
