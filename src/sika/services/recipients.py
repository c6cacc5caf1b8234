"""Reads and sets whom an agent or a skill is shared with. The caller has checked whose it is."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection

from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.errors import InvalidInputError
from sika.storage import grants, groups, users
from sika.storage.database import Database
from sika.storage.grants import Subject
from sika.storage.records import GUEST_PREFIX, Group, User


@dataclass(frozen=True)
class Recipients:
    users: list[User]
    groups: list[Group]


def recipients_of(db: Connection, subject: Subject) -> Recipients:
    return Recipients(grants.users_of(db, subject), grants.groups_of(db, subject))


async def set_recipients(
    database: Database,
    owner: Principal,
    subject: Subject,
    emails: Collection[str],
    group_ids: Collection[str],
    event: str,
    **about: str,
) -> Recipients:
    """Replaces the recipients, and logs who was added and removed as `event`."""

    def write(db: Connection) -> tuple[Recipients, Recipients]:
        grants.lock(db, subject)
        before = recipients_of(db, subject)
        user_ids = {_account_id(db, email, owner) for email in emails}
        if unknown := {*group_ids} - {group.group_id for group in groups.every(db)}:
            problem = f"there is no group with the id {min(unknown)!r}"
            raise InvalidInputError("group_ids", problem).coded("unknown_group")
        grants.replace(db, subject, user_ids, {*group_ids})
        return before, recipients_of(db, subject)

    before, after = await database.write(write)
    if (old := _names(before)) != (new := _names(after)):
        audit(event, **about, added=sorted(new - old), removed=sorted(old - new), by=owner.email)
    return after


def _account_id(db: Connection, email: str, owner: Principal) -> str:
    user = users.by_email(db, email.strip().lower())
    if user is None or user.user_id == owner.user_id or user.user_id.startswith(GUEST_PREFIX):
        problem = f"no other account has the email {email!r}"
        raise InvalidInputError("emails", problem).coded("unknown_recipient", email=email)
    return user.user_id


def _names(recipients: Recipients) -> set[str]:
    return {user.email for user in recipients.users} | {f"group {group.name}" for group in recipients.groups}
