"""Logins, and who a token stands for. A login is a JWT with a row behind it, so that it can be ended."""

from dataclasses import dataclass

from sqlalchemy import Connection

from sika.auth.audit import audit
from sika.auth.signing import Signer
from sika.auth.tokens import PREFIX, digest, new_token
from sika.config.live import LiveConfig
from sika.errors import AuthError, ConflictError
from sika.storage import tokens, users
from sika.storage.database import Database
from sika.storage.records import TokenKind, User, now

_PURPOSE = "sika:login"


@dataclass(frozen=True)
class Login:
    token: str
    seconds: int


class Logins:
    def __init__(self, config: LiveConfig, database: Database, signer: Signer) -> None:
        self._config = config
        self._database = database
        self._signer = signer

    async def begin(self, user: User, address: str, *, checked_hash: str | None = None) -> Login:
        """`checked_hash` is what a password was checked against. It may have been changed meanwhile."""
        days = self._config.settings.auth.login_days
        record = new_token(user, TokenKind.LOGIN, "", days)
        assert record.expires_at
        token = self._signer.sign(_PURPOSE, {"sub": user.user_id, "jti": record.token_id}, record.expires_at)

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

    async def end(self, token: str, address: str) -> None:
        if token.startswith(PREFIX):
            raise ConflictError("A personal token is not a login. Revoke it: DELETE /api/v1/auth/tokens/{id}")
        if owner_id := await self._database.write(tokens.end_login, digest(token)):
            audit("logout", user_id=owner_id, address=address)

    async def user_of(self, token: str) -> User:
        """Takes a login or a personal token."""
        if not token.startswith(PREFIX):
            self._signer.read(_PURPOSE, token)
        if (found := await self._database.read(tokens.holder, digest(token))) is None:
            raise AuthError("token_invalid", "The token is not valid, or has been revoked.")
        user, expires_at = found
        if expires_at and expires_at < now():
            raise AuthError("token_expired", "The token has expired.")
        return _require_enabled(user)


def _require_enabled(user: User) -> User:
    if user.is_disabled:
        raise AuthError("account_disabled", "This account is disabled. Ask an admin.")
    return user
