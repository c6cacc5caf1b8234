"""Personal tokens, which programs use in place of a login."""

import hashlib
import secrets
from datetime import timedelta
from uuid import uuid4

from sika.auth.audit import audit
from sika.storage import tokens
from sika.storage.database import Database
from sika.storage.records import Token, TokenKind, User, now

PREFIX = "sika_"
MAX_DAYS = 3650


def digest(secret: str) -> str:
    # A token is too random to guess, so a fast hash protects it as well as a slow one.
    return hashlib.sha256(secret.encode()).hexdigest()


def new_token(user: User, kind: TokenKind, name: str, days: float | None) -> Token:
    return Token(
        str(uuid4()), user.user_id, kind, name, now(), now() + timedelta(days=days) if days else None
    )


class PersonalTokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, user: User, name: str, days: float | None = None) -> tuple[Token, str]:
        """The record, and the secret, which cannot be had again."""
        token, secret = new_token(user, TokenKind.PERSONAL, name, days), PREFIX + secrets.token_urlsafe(32)
        await self._database.write(tokens.add, token, digest(secret))
        audit("token_created", user=user.email, token_id=token.token_id)
        return token, secret

    async def of(self, user: User) -> list[Token]:
        return await self._database.read(tokens.personal, user.user_id)

    async def revoke(self, user: User, token_id: str) -> None:
        await self._database.write(tokens.revoke, user.user_id, token_id)
        audit("token_revoked", user=user.email, token_id=token_id)
