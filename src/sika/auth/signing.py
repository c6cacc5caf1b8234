"""The server's secret, and what is signed with it."""

import hmac
import os
import secrets
import tempfile
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from joserfc import jwt
from joserfc.errors import ExpiredTokenError, JoseError
from joserfc.jwk import OctKey

from sika.config.settings import AuthSettings
from sika.errors import AuthError, SetupError
from sika.storage.records import Json

_MIN_SECRET_BYTES = 32


class Signer:
    """Makes and checks JWTs and HMACs. Each is bound to a `purpose`, and is valid for no other."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._key = OctKey.import_key(secret)

    @classmethod
    def load(cls, home: Path, settings: AuthSettings) -> Self:
        """Takes the secret from the config, or else from `secret.key`, which it may create. Blocks."""
        if settings.jwt_secret:
            return cls(settings.jwt_secret.get_secret_value().encode())
        path = home / "secret.key"
        if not path.exists():
            _create_secret_file(path)
        path.chmod(0o600)
        if len(secret := path.read_bytes().strip()) < _MIN_SECRET_BYTES:
            raise SetupError(
                f"{path} is damaged. Delete it to get a new secret, which logs everyone out, "
                "also of their MCP servers."
            )
        return cls(secret)

    def sign(self, purpose: str, claims: Json, expires_at: datetime) -> str:
        """Returns a JWT of the claims, with `purpose` as its audience."""
        stamps = {"aud": purpose, "iat": int(time.time()), "exp": int(expires_at.timestamp())}
        return jwt.encode({"alg": "HS256"}, claims | stamps, self._key)

    def read(self, purpose: str, token: str) -> Json:
        """Returns the claims of a JWT that `sign` made. Raises AuthError if it is invalid or expired."""
        required = jwt.JWTClaimsRegistry(aud={"essential": True, "value": purpose}, exp={"essential": True})
        try:
            claims = jwt.decode(token, self._key, algorithms=["HS256"]).claims
            # Not `iat`, which would refuse a fresh token from a node whose clock is ahead.
            required.validate({name: claims.get(name) for name in ("aud", "exp")})
        except ExpiredTokenError:
            raise AuthError("token_expired", "The login has expired. Log in again.") from None
        except (JoseError, ValueError, TypeError, RecursionError):
            raise AuthError("token_invalid", "The token is not valid.") from None
        return claims

    def hmac(self, purpose: str, text: str = "") -> str:
        """Returns an HMAC of `text`: always the same value, which only this server can work out."""
        return hmac.new(self._secret, f"{purpose} {text}".encode(), "sha256").hexdigest()[:40]

    def derive_key(self, purpose: str) -> bytes:
        """Returns a 256-bit key to encrypt with. No token or HMAC gives anything of it away."""
        return HKDF(SHA256(), length=32, salt=None, info=purpose.encode()).derive(self._secret)

    def verify_hmac(self, given: str, purpose: str, text: str = "") -> bool:
        return hmac.compare_digest(given.encode(), self.hmac(purpose, text).encode())


def _create_secret_file(path: Path) -> None:
    """Writes a new secret, whole or not at all. Of two servers that start together, the first one wins."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(secrets.token_hex(32).encode())
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
