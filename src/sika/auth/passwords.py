"""Hashing and checking passwords, off the event loop."""

import asyncio
import unicodedata

from pwdlib import PasswordHash

from sika.errors import InvalidInputError

MIN_LENGTH, MAX_LENGTH = 8, 1024
# Each takes 64 MiB and a core, and strangers can ask for them.
_AT_ONCE = 2


class Passwords:
    def __init__(self) -> None:
        self._argon2 = PasswordHash.recommended()
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def hash(self, password: str) -> str:
        if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
            raise InvalidInputError("password", f"use {MIN_LENGTH} to {MAX_LENGTH} characters")
        async with self._slots:
            return await asyncio.to_thread(self._argon2.hash, _canonical(password))

    async def matches(self, password: str, stored: str | None) -> bool:
        async with self._slots:
            if stored is None:
                # The same work, so that the time taken does not tell which accounts exist.
                await asyncio.to_thread(self._argon2.hash, _canonical(password))
                return False
            return await asyncio.to_thread(self._argon2.verify, _canonical(password), stored)


def _canonical(password: str) -> bytes:
    """Keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", password[: MAX_LENGTH + 1]).encode(errors="replace")
