"""Checks a password against a hash that was imported from DeerFlow."""

import base64
import hashlib
import re

# A cost above 16 would take a login many seconds, and DeerFlow's is 12.
_HASH = re.compile(
    r"(?:\$dfv([12])\$)?(\$2[aby]\$(?:0[4-9]|1[0-6])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31})"
)
_BCRYPT_BYTES = 72


def is_hash(stored: str) -> bool:
    return bool(_HASH.fullmatch(stored))


def matches(password: str, stored: str) -> bool:
    """Checks with bcrypt, which blocks. Version 2 hashed the password's digest, and the others its start."""
    import bcrypt

    if not (parts := _HASH.fullmatch(stored)):
        return False
    secret = password.encode(errors="replace")
    secret = base64.b64encode(hashlib.sha256(secret).digest()) if parts[1] == "2" else secret[:_BCRYPT_BYTES]
    return bcrypt.checkpw(secret, parts[2].encode())
