"""User accounts and their passwords."""

import asyncio
import re
import unicodedata
from uuid import uuid4

from pwdlib import PasswordHash
from sqlalchemy import Connection

from sika.auth import deerflow_passwords
from sika.auth.audit import audit
from sika.errors import ConflictError, InvalidInputError, NotFoundError
from sika.storage import tokens, users
from sika.storage.database import Database
from sika.storage.records import Json, User
from sika.storage.sql import lock_table
from sika.storage.tables import users as users_table

MIN_LENGTH, MAX_LENGTH = 8, 1024
# Each takes 64 MiB and a core, and strangers can ask for them.
_CONCURRENT_HASHES = 2
_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}")


def normal_email(email: str, field: str = "email") -> str:
    """Returns the address trimmed and in lower case. Raises InvalidInputError if it is malformed."""
    email = email.strip().lower()
    if not _EMAIL.fullmatch(email) or not email.isprintable():
        raise InvalidInputError(field, "expected an address such as name@example.com").coded("email_invalid")
    return email


def new_user(email: str, *, is_admin: bool, oauth_provider: str | None = None) -> User:
    """Builds a user with a new id. It stores nothing."""
    return User(str(uuid4()), normal_email(email), is_admin, oauth_provider=oauth_provider)


class Accounts:
    """Adds, changes and removes users. `by` says who did it, for the security log."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.passwords = PasswordHasher()

    async def add(self, user: User, password: str | None, *, by: str) -> User:
        password_hash = None if password is None else await self.passwords.hash(password)
        user = await self._database.write(users.add_or_take_over, user, password_hash)
        audit("user_added", user=user.email, admin=user.is_admin, by=by)
        return user

    async def sole_user(self, *, create: bool = False) -> User:
        """Finds the user who acts when authentication is off. At start-up, it may have to be created."""
        return await (self._database.write if create else self._database.read)(users.sole_user)

    async def everyone(self) -> list[User]:
        return await self._database.read(users.everyone)

    async def by_email(self, email: str) -> User:
        if user := await self._database.read(users.by_email, normal_email(email)):
            return user
        raise NotFoundError("User", email)

    async def change(
        self, user_id: str, *, by: str, password: str | None = None, **changes: bool | str
    ) -> User:
        """Updates a user. Setting a password, or disabling the account, ends the user's logins."""
        stored: Json = {} if password is None else {"password_hash": await self.passwords.hash(password)}

        def write(db: Connection) -> User:
            user = users.update(db, user_id, **changes, **stored)
            if stored and user.oauth_provider:
                raise ConflictError(
                    f"{user.email} signs on through {user.oauth_provider}, and has no password here."
                ).coded("account_has_no_password")
            if stored or user.is_disabled:
                tokens.end_all_logins(db, user_id)
                tokens.forgive_attempts(db, user.email)
            return user

        user = await self._database.write(write)
        audit("user_changed", user=user.email, new_password=bool(stored), by=by, **changes)
        return user

    async def upgrade_hash(self, user_id: str, password: str, checked: str) -> str:
        """Replaces an imported hash that `password` has matched by one of our own. Returns the one in force.

        If the password has been changed meanwhile, nothing is written, and `checked` is returned.
        """
        if not deerflow_passwords.is_hash(checked):
            return checked
        new = await self.passwords.hash_any(password)

        def write(db: Connection) -> str | None:
            lock_table(db, users_table)
            if users.password_hash_of(db, user_id) == checked:
                users.update(db, user_id, password_hash=new)
            return users.password_hash_of(db, user_id)

        current = await self._database.write(write)
        # Another login may have upgraded it first.
        is_same = current == new or await self.passwords.matches(password, current)
        return current if current and is_same else checked

    async def delete(self, user: User, *, by: str) -> None:
        await self._database.write(users.delete, user.user_id)
        audit("user_deleted", user=user.email, by=by)


class PasswordHasher:
    """Hashes and checks passwords with Argon2, off the event loop. It also checks imported hashes."""

    def __init__(self) -> None:
        self._argon2 = PasswordHash.recommended()
        self._slots = asyncio.Semaphore(_CONCURRENT_HASHES)

    async def hash(self, password: str) -> str:
        """Returns the hash to store. Raises InvalidInputError for a password that is too short or long."""
        if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
            raise InvalidInputError("password", f"use {MIN_LENGTH} to {MAX_LENGTH} characters")
        return await self.hash_any(password)

    async def hash_any(self, password: str) -> str:
        async with self._slots:
            return await asyncio.to_thread(self._argon2.hash, _normalized(password))

    async def matches(self, password: str, stored: str | None) -> bool:
        async with self._slots:
            if stored is None:
                # The same work, so that the time taken does not tell which accounts exist.
                await asyncio.to_thread(self._argon2.hash, _normalized(password))
                return False
            if deerflow_passwords.is_hash(stored):
                return await asyncio.to_thread(deerflow_passwords.matches, password, stored)
            return await asyncio.to_thread(self._argon2.verify, _normalized(password), stored)


def _normalized(password: str) -> bytes:
    """Encodes a password in NFKC form, since keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", password[: MAX_LENGTH + 1]).encode(errors="replace")
