"""The tokens that identify a user: logins, and personal tokens, which programs use in place of a login."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import Connection

from sika.auth.audit import audit
from sika.auth.signing import Signer
from sika.config.live import LiveConfig
from sika.errors import AuthError, ConflictError
from sika.storage import tokens, users
from sika.storage.database import Database
from sika.storage.records import Token, TokenKind, User, now

MAX_DAYS = 3650
_PREFIX = "sika_"  # of a personal token
_PURPOSE = "sika:login"


def digest(secret: str) -> str:
    """Hashes a token for storage. It is too random to guess, so a fast hash does as well as a slow one."""
    return hashlib.sha256(secret.encode()).hexdigest()


class PersonalTokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, user: User, name: str, days: float | None = None) -> tuple[Token, str]:
        """Stores a new token. Returns its record and its secret, which cannot be had again."""
        token, secret = _new_token(user, TokenKind.PERSONAL, name, days), _PREFIX + secrets.token_urlsafe(32)
        await self._database.write(tokens.add, token, digest(secret))
        audit("token_created", user=user.email, token_id=token.token_id)
        return token, secret

    async def of(self, user: User) -> list[Token]:
        return await self._database.read(tokens.personal, user.user_id)

    async def revoke(self, user: User, token_id: str) -> None:
        await self._database.write(tokens.revoke, user.user_id, token_id)
        audit("token_revoked", user=user.email, token_id=token_id)

    async def revoke_all(self, user: User, *, by: str) -> None:
        count = await self._database.write(tokens.revoke_all_personal, user.user_id)
        audit("tokens_revoked", user=user.email, count=count, by=by)


@dataclass(frozen=True)
class Login:
    """A new login's JWT, and the seconds for which it is valid."""

    token: str
    seconds: int


class Logins:
    """Begins, checks and ends logins. A login is a JWT with a row behind it, so that it can be ended."""

    def __init__(self, config: LiveConfig, database: Database, signer: Signer) -> None:
        self._config = config
        self._database = database
        self._signer = signer

    async def begin(
        self, user: User, address: str, *, remember: bool = True, checked_hash: str | None = None
    ) -> Login:
        """Logs the user in, unless the password has changed since its check against `checked_hash`.

        The token notes `remember`, since a browser does not tell how long it keeps a cookie.
        """
        days = self._config.settings.auth.login_days
        record = _new_token(user, TokenKind.LOGIN, "", days)
        assert record.expires_at
        claims = {"sub": user.user_id, "jti": record.token_id, "remember": remember}
        token = self._signer.sign(_PURPOSE, claims, record.expires_at)

        def write(db: Connection) -> None:
            _require_enabled(users.get(db, user.user_id))
            if checked_hash and checked_hash != users.password_hash_of(db, user.user_id):
                raise AuthError("invalid_credentials", "The password has just been changed.")
            tokens.add(db, record, digest(token))

        try:
            await self._database.write(write)
        except AuthError as error:
            audit("login_failed", user=user.email, address=address, reason=error.code)
            raise
        audit("login", user=user.email, address=address, provider=user.oauth_provider)
        return Login(token, round(days * 86_400))

    def is_remembered(self, token: str) -> bool:
        """Whether a login was meant to outlast the browser. It may have been ended since."""
        try:
            return bool(self._signer.read(_PURPOSE, token).get("remember"))
        except AuthError:
            return False

    async def end(self, token: str, address: str) -> None:
        if token.startswith(_PREFIX):
            raise ConflictError("A personal token is not a login. Revoke it: DELETE /api/v1/auth/tokens/{id}")
        if owner_id := await self._database.write(tokens.end_login, digest(token)):
            audit("logout", user_id=owner_id, address=address)

    async def user_of(self, token: str) -> User:
        """Returns the user whom a login or a personal token stands for, or raises AuthError."""
        if not token.startswith(_PREFIX):
            self._signer.read(_PURPOSE, token)
        if (found := await self._database.lookup(tokens.holder, digest(token))) is None:
            raise AuthError("token_invalid", "The token is not valid, or has been revoked.")
        user, expires_at = found
        if expires_at and expires_at < now():
            raise AuthError("token_expired", "The token has expired.")
        return _require_enabled(user)


def _new_token(user: User, kind: TokenKind, name: str, days: float | None) -> Token:
    expires_at = now() + timedelta(days=days) if days else None
    return Token(str(uuid4()), user.user_id, kind, name, now(), expires_at)


def _require_enabled(user: User) -> User:
    if user.is_disabled:
        raise AuthError("account_disabled", "This account is disabled. Ask an admin.")
    return user
