"""The MCP servers that need each user's own credentials.

Such an entry never connects by itself. Each user gets a `PersonalServer` of it, with tools and sessions that
nobody else shares.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sika.errors import SikaError
from sika.extensions.mcp.config import ServerConfig, with_headers
from sika.extensions.mcp.credentials import Credentials, CredentialsRefusedError, LoginStatus, ServerLogin
from sika.extensions.mcp.servers import McpServer, Owner, RemoteTool, ToolResult, connect_tool
from sika.storage.records import Json

if TYPE_CHECKING:
    import httpx2


class ConnectionNeededError(SikaError):
    """A call that cannot be made until the user connects to the server. The message is for the model."""

    def __init__(self, server: str, public_url: str | None) -> None:
        place = (
            f"{public_url}/settings/connections" if public_url else "Settings > Connections in the web app"
        )
        super().__init__(
            f"The user has to connect their own account to '{server}', or connect it again. Ask them to "
            f"do that at {place}, and never to send you a key or a password."
        )
        self.server = server


class PersonalServer(McpServer):
    """One user's use of an entry, with one login.

    With no login that works, it has a single tool, by which the model asks the user to connect.
    """

    def __init__(
        self, entry: McpServer, credentials: Credentials, user_id: str, login: ServerLogin | None
    ) -> None:
        resolved = with_headers(entry.resolved, login.headers if login else {})
        super().__init__(entry.name, replace(resolved, is_personal=False), entry.config, entry.tasks)
        self._credentials = credentials
        self._user_id = user_id
        self.login_id = login and login.login_id
        self.needs_login = False
        self.last_used = time.monotonic()
        if not login:
            self._ask_for_login()

    async def call(self, owner: Owner, tool: RemoteTool, arguments: Json) -> ToolResult:
        if not self.needs_login:
            try:
                return await super().call(owner, tool, arguments)
            except CredentialsRefusedError as refusal:
                await self._note("insufficient_scope" if refusal.scopes else "expired", refusal.scopes)
        raise self.connection_needed()

    def connection_needed(self) -> ConnectionNeededError:
        return ConnectionNeededError(self.name, self.config.settings.server.public_url)

    @property
    def _server_config(self) -> ServerConfig:
        assert self.resolved.server_config
        return self.resolved.server_config

    def _auth(self) -> "httpx2.Auth | None":
        from sika.extensions.mcp.oauth import UserOAuth

        if self._server_config.user_auth != "oauth":
            return None
        return UserOAuth(self._credentials, self._user_id, self.name, self._server_config).auth

    async def _on_listing_failed(self, error: SikaError) -> None:
        if isinstance(error, CredentialsRefusedError):
            await self._note("expired", error.scopes)
        else:
            await super()._on_listing_failed(error)

    async def _note(self, status: LoginStatus, scopes: Sequence[str]) -> None:
        """Stores a refusal, so that the user's pages and the other nodes know of it."""
        assert self.login_id
        await self._credentials.note_refusal(
            self._user_id, self.name, self._server_config, self.login_id, status, scopes
        )
        if status == "expired":
            self._ask_for_login()

    def _ask_for_login(self) -> None:
        tool = connect_tool(self.name, self.resolved.description)
        self.tools, self.needs_login, self._is_listed = {tool.name: tool}, True, True
        self.error = self.error_code = None
        self._close_sessions()


async def follow_logins(entries: Sequence[McpServer], credentials: Credentials, user_id: str) -> None:
    """Brings a user's servers in step with their logins, which any node may have changed."""
    configs = {entry.name: config for entry in entries if (config := entry.resolved.server_config)}
    logins = await credentials.logins(user_id, configs)
    for entry in entries:
        if entry.is_retired:
            continue
        login = logins.get(entry.name)
        login = login if login and login.status != "expired" else None
        server = entry.by_user.get(user_id)
        if not (isinstance(server, PersonalServer) and server.login_id == (login and login.login_id)):
            entry.forget_user(user_id)
            server = entry.by_user[user_id] = PersonalServer(entry, credentials, user_id, login)
        server.last_used = time.monotonic()
        server.start()
        _forget_idle_users(entry, server.last_used)


def _forget_idle_users(entry: McpServer, now: float) -> None:
    """Their sessions have closed by now, and their tools are listed afresh when they come back."""
    oldest = now - entry.config.settings.mcp.idle_seconds
    for user_id, server in [*entry.by_user.items()]:
        if isinstance(server, PersonalServer) and server.last_used < oldest and not server.has_sessions:
            entry.forget_user(user_id)
