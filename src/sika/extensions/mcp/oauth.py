"""One user's OAuth with one MCP server, by the MCP library's client. Importing this module takes seconds.

The library keeps tokens, flows and their locks in the store that it is given. That is the database here, so
any node can finish a flow, and only one at a time spends a refresh token.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import httpx2
from mcp.client.oauth import (
    AuthorizationRequest,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
)

from sika.errors import ConflictError
from sika.extensions.mcp.config import ServerConfig
from sika.extensions.mcp.credentials import Credentials

# The library makes a client for each request, on the event loop, where loading certificates would block.
_new_http_client = partial(httpx2.AsyncClient, verify=httpx2.create_ssl_context())


@dataclass(frozen=True)
class _Store:
    """The library's `OAuthStore`. It reaches only one user's values for one server."""

    credentials: Credentials
    user_id: str
    server: str

    async def get(self, key: StoreKey, /) -> str | None:
        return await self.credentials.get(self.user_id, self.server, str(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self.credentials.compare_and_set(
            self.user_id, self.server, str(key), expected, value, ttl
        )


class UserOAuth:
    """`auth` adds the user's token to a request, and refreshes it when that is due."""

    def __init__(self, credentials: Credentials, user_id: str, server: str, config: ServerConfig) -> None:
        assert config.url
        client = RegisteredClient(**config.oauth_client.model_dump()) if config.oauth_client else None
        self._app = OAuthApp(
            "Sika",
            store=_Store(credentials, user_id, server),
            server_settings={config.url: ServerSettings(client=client, scopes=config.oauth_scopes or None)},
            http_client_factory=_new_http_client,
        )
        self._user_id = user_id
        self._server = server
        self.auth = self._app.auth(config.url, user_id=user_id)

    async def begin(self, callback: str, more_scopes: Sequence[str]) -> AuthorizationRequest:
        """Starts a flow that comes back to an address below `callback`. Any of the user's logins ends it."""
        with self._explained("oauth_not_begun"):
            return await self.auth.start_authorization(
                session_id=self._user_id,
                additional_scopes=more_scopes,
                redirect_uri=f"{callback}/{{issuer_hash}}",
            )

    async def finish(self, callback_url: str) -> bool:
        """Gets and stores the tokens. Returns False if an earlier request has done that."""
        with self._explained("oauth_failed"):
            result = await self._app.finish_authorization(
                callback_url, user_id=self._user_id, session_id=self._user_id
            )
        return not result.repeated

    async def revoke(self) -> None:
        """Deletes the tokens, and asks the authorization server to revoke them."""
        with self._explained("oauth_failed"):
            await self.auth.delete_tokens()

    @contextmanager
    def _explained(self, code: str) -> Iterator[None]:
        """Turns the library's errors into Sika's, with `code` for those that have none of their own."""
        try:
            yield
        except PreRegistrationRequiredError as error:
            raise ConflictError(
                f"An admin has to register Sika with {error.issuer}, with the redirect URI "
                f"{error.redirect_uri}, and give the server '{self._server}' that `oauth_client`."
            ).coded("oauth_needs_client", issuer=error.issuer, redirect_uri=error.redirect_uri) from None
        except OAuthError as error:
            if error.reason == "insecure_server_url":
                problem = "OAuth needs HTTPS, for both Sika and the MCP server, unless they are on localhost."
                raise ConflictError(problem).coded("oauth_needs_https") from None
            code = "oauth_denied" if error.reason == "access_denied" else code
            failure = ConflictError(f"OAuth with '{self._server}' failed. {error}.")
            raise failure.coded(code, problem=str(error)) from None
