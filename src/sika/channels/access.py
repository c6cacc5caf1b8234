"""Who may talk to a bot, and as which user."""

import secrets
from datetime import timedelta

from sqlalchemy import Connection

from sika.auth.audit import audit
from sika.auth.tokens import digest
from sika.channels.platform import Incoming
from sika.config.channels import BotSettings
from sika.errors import ForbiddenError, NotFoundError
from sika.storage import channels, users
from sika.storage.records import User, now

CODE_SECONDS = 600

_HOW_TO_LINK = (
    "open Settings, then Channels, in Sika's web app, and send me the /connect command that it shows"
)


def new_code(db: Connection, channel: str, user: User) -> str:
    """Too long to be guessed, so attempts need not be counted. It replaces the user's last one."""
    code = secrets.token_hex(12)
    channels.replace_code(db, channel, user.user_id, digest(code), now() + timedelta(seconds=CODE_SECONDS))
    return code


def redeem(db: Connection, channel: str, message: Incoming, code: str) -> User:
    owner_id = channels.use_code(db, channel, digest(code.lower()))
    if owner_id is None:
        raise ForbiddenError(f"That code is wrong, used or expired. For a new one, {_HOW_TO_LINK}.")
    user = _enabled(users.get(db, owner_id))
    channels.link(db, channel, message.sender_id, message.sender_name, owner_id)
    audit("chat_linked", user=user.email, channel=channel, sender=message.sender_id)
    return user


def user_for(db: Connection, channel: str, settings: BotSettings, sender_id: str) -> User:
    if linked := channels.linked_user(db, channel, sender_id):
        return _enabled(linked)
    if sender_id not in settings.allowed_users:
        raise ForbiddenError(
            f"I do not know you yet. If you have an account, {_HOW_TO_LINK}. "
            f"Otherwise ask an admin to add {sender_id} to channels.{channel}.allowed_users."
        )
    return _enabled(_chat_account(db, f"{sender_id} ({channel})"))


def _chat_account(db: Connection, name: str) -> User:
    """Its name is no email address, so nobody can log in to it or register it first."""
    user_id = f"chat-{digest(name)[:32]}"
    try:
        return users.get(db, user_id)
    except NotFoundError:
        return users.add(db, User(user_id, name, is_admin=False), None)


def _enabled(user: User) -> User:
    if user.is_disabled:
        raise ForbiddenError("Your account is disabled. Ask an admin.")
    return user
