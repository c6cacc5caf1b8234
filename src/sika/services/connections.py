"""A user's connections: their own credentials for the MCP servers that need them. None can be read back."""

import asyncio
import importlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sika.auth.audit import audit
from sika.auth.principal import Principal
from sika.auth.tokens import digest
from sika.errors import ConflictError, InvalidInputError, NotFoundError
from sika.extensions.file import Document
from sika.extensions.mcp.config import ServerConfig, UserAuth, same_recipients
from sika.extensions.mcp.credentials import Credentials, LoginStatus, ServerLogin
from sika.extensions.mcp.personal import PersonalServer
from sika.extensions.mcp.servers import McpServer
from sika.extensions.service import Extensions
from sika.services.authorization import Authorizer

if TYPE_CHECKING:
    from sika.extensions.mcp.oauth import UserOAuth

ConnectionStatus = LoginStatus | Literal["not_connected"]

_FLOW_SECONDS = 20 * 60
_MAX_HEADER_CHARS = 8000
_HEADER_VALUE = re.compile(rf"[ -~]{{1,{_MAX_HEADER_CHARS}}}")


@dataclass(frozen=True)
class Connection:
    name: str
    description: str
    server_config: ServerConfig
    status: ConnectionStatus

    @property
    def user_auth(self) -> UserAuth:
        assert self.server_config.user_auth
        return self.server_config.user_auth


@dataclass(frozen=True)
class ConnectionService:
    _authorizer: Authorizer
    _extensions: Extensions
    _credentials: Credentials

    async def every(self, principal: Principal) -> list[Connection]:
        if not (entries := await self._offered(principal)):
            return []
        configs = {name: _config_of(entry) for name, entry in entries.items()}
        logins = await self._credentials.logins(principal.user_id, configs)
        return [
            Connection(
                name,
                entry.resolved.description,
                configs[name],
                logins[name].status if name in logins else "not_connected",
            )
            for name, entry in entries.items()
        ]

    async def set_headers(self, principal: Principal, name: str, given: Mapping[str, str]) -> None:
        """Stores a user's header values, once the server has accepted them."""
        entry = await self._entry(principal, name, "headers")
        login = ServerLogin(headers=_checked_headers(_config_of(entry), given))
        trial = PersonalServer(entry, self._credentials, principal.user_id, login)
        try:
            trial.start()
            await trial.wait_connected(patience=None)
        finally:
            trial.retire()
        if trial.needs_login or trial.error_code == "mcp_auth":
            raise InvalidInputError("headers", f"'{name}' refused them").coded("connection_refused")
        if trial.error:
            problem = f"Nothing was saved, since the values could not be tried on '{name}': {trial.error}"
            raise ConflictError(problem).coded("connection_unreachable")
        await self._save(principal, entry, login)

    async def begin_oauth(self, principal: Principal, name: str, callback: str, next_path: str) -> str:
        """Returns the address at which the user gives their consent."""
        entry, user_id = await self._entry(principal, name, "oauth"), principal.user_id
        login = (await self._credentials.logins(user_id, {name: _config_of(entry)})).get(name)
        oauth = await self._oauth(principal, entry)
        request = await oauth.begin(callback, login.wanted_scopes if login else ())
        flow = _flow_key(request.state)
        await self._credentials.put(user_id, name, flow, f"{_address(entry)} {next_path}", _FLOW_SECONDS)
        return request.url

    async def finish_oauth(self, principal: Principal, state: str, callback_url: str) -> str:
        """Ends a flow that this user began, on any node. Returns the `next_path` that it began with."""
        entries = await self._offered(principal)
        name, flow = await self._credentials.find(principal.user_id, _flow_key(state)) or ("", "")
        address, _, next_path = flow.partition(" ")
        if not (entry := entries.get(name)) or address != _address(entry):
            problem = "This authorization has expired, is another user's, or its server has changed."
            raise ConflictError(problem).coded("oauth_unknown")
        if await (await self._oauth(principal, entry)).finish(callback_url):
            await self._save(principal, entry, ServerLogin())
        return next_path

    async def disconnect(self, principal: Principal, name: str) -> None:
        """Deletes a user's credentials for a server, also for one that they may no longer use."""
        await self._authorizer.authorize(principal, "connections", "delete")
        await self._extensions.refresh()
        user_id, logins = principal.user_id, {}
        if (entry := self._extensions.mcp.servers.get(name)) and entry.resolved.is_personal:
            logins = await self._credentials.logins(user_id, {name: _config_of(entry)})
            # Runs lose the server first, since revoking may take a while.
            await self._credentials.save_login(user_id, name, _config_of(entry), None)
            entry.forget_user(user_id)
            if logins and _config_of(entry).user_auth == "oauth":
                await (await self._oauth(principal, entry)).revoke()
        if not (await self._credentials.delete(user_id, name) or logins):
            raise NotFoundError("Connection", name)
        audit("mcp_disconnected", user=principal.email, server=name)

    async def follow_servers(
        self, admin: Principal, before: Document, after: Document, renamed: Mapping[str, str]
    ) -> None:
        """Keeps users' credentials for a renamed server, and deletes those for one that moved or went."""
        await self._authorizer.authorize(admin, "server", "administer")
        await self._credentials.keep_only(same_recipients(before, after, renamed))

    async def _offered(self, principal: Principal) -> dict[str, McpServer]:
        await self._authorizer.authorize(principal, "connections", "read")
        await self._extensions.refresh()
        permissions = await self._authorizer.permissions(principal)
        return {
            name: entry
            for name, entry in self._extensions.mcp.servers.items()
            if entry.resolved.is_personal and permissions.allows("mcp_servers", name)
        }

    async def _entry(self, principal: Principal, name: str, kind: UserAuth) -> McpServer:
        if not (entry := (await self._offered(principal)).get(name)):
            raise NotFoundError("Connection", name)
        if (actual := _config_of(entry).user_auth) != kind:
            raise ConflictError(f"'{name}' is connected by {actual}, not by {kind}.").coded(
                "connection_changed"
            )
        return entry

    async def _oauth(self, principal: Principal, entry: McpServer) -> "UserOAuth":
        await asyncio.to_thread(importlib.import_module, "sika.extensions.mcp.oauth")
        from sika.extensions.mcp.oauth import UserOAuth

        return UserOAuth(self._credentials, principal.user_id, entry.name, _config_of(entry))

    async def _save(self, principal: Principal, entry: McpServer, login: ServerLogin) -> None:
        await self._credentials.save_login(principal.user_id, entry.name, _config_of(entry), login)
        audit("mcp_connected", user=principal.email, server=entry.name)


def _config_of(entry: McpServer) -> ServerConfig:
    assert entry.resolved.server_config
    return entry.resolved.server_config


def _address(entry: McpServer) -> str:
    return digest(f"{_config_of(entry).user_auth} {_config_of(entry).url}")


def _flow_key(state: str) -> str:
    return f"flow/{digest(state)}"


def _checked_headers(server_config: ServerConfig, given: Mapping[str, str]) -> dict[str, str]:
    """Returns the values as they are sent. A bare token in `Authorization` is taken for a bearer token."""
    if given.keys() != {*server_config.user_headers}:
        problem = f"give a value for exactly these: {', '.join(server_config.user_headers)}"
        raise InvalidInputError("headers", problem).coded("connection_changed")
    headers = {}
    for name in server_config.user_headers:
        if not _HEADER_VALUE.fullmatch(value := given[name].strip()):
            problem = f"use 1 to {_MAX_HEADER_CHARS} printable ASCII characters"
            raise InvalidInputError(f"headers.{name}", problem).coded(
                "header_value_invalid", limit=_MAX_HEADER_CHARS
            )
        headers[name] = f"Bearer {value}" if name.lower() == "authorization" and " " not in value else value
    return headers
