"""Users, and the tokens that stand for them."""

import asyncio
import hashlib
import re
import secrets
from uuid import uuid4

from pwdlib import PasswordHash

from sika.errors import InvalidInputError
from sika.storage import users
from sika.storage.database import Database
from sika.storage.records import User

MIN_PASSWORD_LENGTH = 8
MAX_PASSWORD_LENGTH = 1024

_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}")


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add_user(self, email: str, password: str, *, is_admin: bool) -> User:
        user = User(user_id=str(uuid4()), email=_normalize(email), is_admin=is_admin)
        if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
            raise InvalidInputError(
                "password", f"use {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} characters"
            )
        password_hash = await asyncio.to_thread(PasswordHash.recommended().hash, password)
        await self._database.write(users.add, user, password_hash)
        return user

    async def has_users(self) -> bool:
        return await self._database.read(users.exist)

    async def create_token(self, email: str) -> str:
        token = f"sika_{secrets.token_urlsafe(32)}"
        await self._database.write(users.add_token, _normalize(email), _digest(token))
        return token

    async def authenticate(self, token: str) -> User | None:
        return await self._database.read(users.by_token, _digest(token))


def _normalize(email: str) -> str:
    email = email.strip().lower()
    if not _EMAIL.fullmatch(email) or not email.isprintable():
        raise InvalidInputError("email", "expected an address such as name@example.com")
    return email


def _digest(token: str) -> str:
    # A token is 256 random bits, so a fast hash protects it as well as a slow one.
    return hashlib.sha256(token.encode()).hexdigest()
