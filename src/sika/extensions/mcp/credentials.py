"""Keeps each user's own credentials for MCP servers in the database, encrypted."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal
from uuid import uuid4

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from sika.errors import SikaError
from sika.extensions.mcp.config import ServerConfig
from sika.storage import credentials
from sika.storage.database import Database
from sika.storage.records import now

_NONCE_BYTES = 12

LoginStatus = Literal["connected", "expired", "insufficient_scope"]


class CredentialsRefusedError(SikaError):
    """A server does not accept a user's own credentials. With `scopes`, it accepts them but wants more."""

    code = "mcp_auth"

    def __init__(self, scopes: Sequence[str] = ()) -> None:
        super().__init__("it refused the user's credentials.")
        self.scopes = scopes


class ServerLogin(BaseModel, frozen=True):
    """Records that a user has connected to a server. OAuth tokens lie beside it, and change more often."""

    login_id: str = Field(default_factory=lambda: uuid4().hex)  # new each time that the user connects
    status: LoginStatus = "connected"
    headers: dict[str, str] = Field(default={}, repr=False)
    wanted_scopes: list[str] = []  # that the server has asked for since


class Credentials:
    """Text by user, server and key. A value decrypts only for the user and the key that it was stored for."""

    def __init__(self, database: Database, encryption_key: bytes) -> None:
        self._database = database
        self._cipher = AESGCM(encryption_key)

    async def logins(self, user_id: str, servers: Mapping[str, ServerConfig]) -> dict[str, ServerLogin]:
        """Reads a user's logins to the servers, by name. One that was for another address is not found."""
        keys = {name: _login_key(server_config) for name, server_config in servers.items()}
        found = await self._database.read(credentials.find, user_id, {*keys.values()})
        values = {name: self._decrypt(user_id, key, found.get((name, key))) for name, key in keys.items()}
        return {name: ServerLogin.model_validate_json(value) for name, value in values.items() if value}

    async def save_login(
        self, user_id: str, server: str, server_config: ServerConfig, login: ServerLogin | None
    ) -> None:
        value = login.model_dump_json() if login else None
        await self.put(user_id, server, _login_key(server_config), value)

    async def note_refusal(
        self,
        user_id: str,
        server: str,
        server_config: ServerConfig,
        login_id: str,
        status: LoginStatus,
        scopes: Sequence[str],
    ) -> None:
        """Sets a login's status, unless the user has connected again or disconnected meanwhile."""
        key = _login_key(server_config)
        while stored := await self.get(user_id, server, key):
            login = ServerLogin.model_validate_json(stored)
            if login.login_id != login_id or login.status == "expired":
                return
            changes = {"status": status, "wanted_scopes": sorted({*login.wanted_scopes, *scopes})}
            noted = login.model_copy(update=changes).model_dump_json()
            if await self.compare_and_set(user_id, server, key, stored, noted):
                return

    async def get(self, user_id: str, server: str, key: str) -> str | None:
        return await self._database.read(self._get, user_id, server, key)

    async def find(self, user_id: str, key: str) -> tuple[str, str] | None:
        """Returns the server and the value of a key that only one server has."""
        for (server, _), encrypted in (await self._database.read(credentials.find, user_id, [key])).items():
            if value := self._decrypt(user_id, key, encrypted):
                return server, value
        return None

    async def put(
        self, user_id: str, server: str, key: str, value: str | None, seconds: float | None = None
    ) -> None:
        """Stores a value, for good or for some `seconds`. None deletes it."""
        await self._database.write(self._put, user_id, server, key, value, seconds)

    async def compare_and_set(
        self,
        user_id: str,
        server: str,
        key: str,
        expected: str | None,
        value: str | None,
        seconds: float | None = None,
    ) -> bool:
        """Like `put`, but only if the stored value is the `expected` one. Of two nodes, one succeeds."""

        def write(db: Connection) -> bool:
            credentials.lock(db)
            if is_expected := self._get(db, user_id, server, key) == expected:
                self._put(db, user_id, server, key, value, seconds)
            return is_expected

        return await self._database.write(write)

    async def delete(self, user_id: str, server: str) -> bool:
        return await self._database.write(credentials.delete, user_id, server)

    async def keep_only(self, names: Mapping[str, str]) -> None:
        """Keeps everyone's credentials for the servers in `names`, which maps old names to new ones."""
        await self._database.write(credentials.keep_only, names)

    def _get(self, db: Connection, user_id: str, server: str, key: str) -> str | None:
        return self._decrypt(user_id, key, credentials.find(db, user_id, [key]).get((server, key)))

    def _put(
        self, db: Connection, user_id: str, server: str, key: str, value: str | None, seconds: float | None
    ) -> None:
        encrypted = None if value is None else self._encrypt(user_id, key, value)
        expires_at = None if seconds is None else now() + timedelta(seconds=seconds)
        credentials.put(db, user_id, server, key, encrypted, expires_at)

    def _encrypt(self, user_id: str, key: str, value: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value.encode(), f"{key} {user_id}".encode())

    def _decrypt(self, user_id: str, key: str, encrypted: bytes | None) -> str | None:
        """What was stored under another secret counts as absent, so its user is asked to connect again."""
        if encrypted is None:
            return None
        nonce, rest = encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:]
        try:
            return self._cipher.decrypt(nonce, rest, f"{key} {user_id}".encode()).decode()
        except InvalidTag:
            return None


def _login_key(server_config: ServerConfig) -> str:
    """Makes a key from where the credentials go and what they are, so that they are sent nowhere else."""
    purpose = [server_config.url, server_config.user_auth, sorted(server_config.user_headers)]
    return f"login/{hashlib.sha256(json.dumps(purpose).encode()).hexdigest()}"
