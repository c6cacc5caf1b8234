"""An MCP server with its own authorization server, both FastMCP's, in an OS thread of the test's process.

The library checks clients, redirect URIs, PKCE and scopes. A refresh token works once, and a session ends
with its access token. A user signs in by typing a name, and only `alice` is given the tool `payroll`.
"""

import asyncio
import secrets
import threading
from collections import Counter

import pytest
import uvicorn
from fastmcp import FastMCP
from fastmcp.server.auth.auth import ClientRegistrationOptions, RevocationOptions
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.dependencies import get_access_token
from fastmcp.server.middleware import Middleware
from mcp.server.auth.provider import AccessToken, construct_redirect_uri
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from support.server import free_port, wait_until

_CONSENT = """<!doctype html><title>Tracker</title><form method="post"><label>Account <input name="account">
</label><button name="answer" value="allow">Allow</button><button name="answer" value="deny">Deny</button>"""


class _Provider(InMemoryOAuthProvider):
    def __init__(self, url, can_register):
        super().__init__(
            base_url=url,
            client_registration_options=ClientRegistrationOptions(enabled=can_register),
            revocation_options=RevocationOptions(enabled=True),
        )
        self.url = url
        self.asked = {}  # flows that wait for consent
        self.accounts = {}  # by code or token
        self.refreshes = Counter()  # by account
        self.spent_again = 0  # how often a refresh token was offered that no longer works
        self.refresh_seconds = 0

    async def authorize(self, client, params):
        self.asked[flow := secrets.token_hex()] = client, params
        return f"{self.url}/consent?flow={flow}"

    async def consent(self, request):
        if request.method == "GET":
            return HTMLResponse(_CONSENT)
        form, (client, params) = await request.form(), self.asked.pop(request.query_params["flow"])
        if form["answer"] == "deny":
            back = construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        else:
            back = await super().authorize(client, params)
            self.accounts[[*self.auth_codes][-1]] = form["account"]
        return RedirectResponse(back, 303)

    async def exchange_authorization_code(self, client, authorization_code):
        tokens = await super().exchange_authorization_code(client, authorization_code)
        return self._issued(tokens, self.accounts[authorization_code.code])

    async def load_refresh_token(self, client, refresh_token):
        await asyncio.sleep(self.refresh_seconds)
        self.spent_again += refresh_token not in self.refresh_tokens
        return await super().load_refresh_token(client, refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes[account := self.accounts[refresh_token.token]] += 1
        return self._issued(await super().exchange_refresh_token(client, refresh_token, scopes), account)

    def _issued(self, tokens, account):
        self.accounts |= dict.fromkeys((tokens.access_token, tokens.refresh_token), account)
        return tokens


class _ToolsByAccount(Middleware):
    def __init__(self, account):
        self._account = account

    async def on_list_tools(self, context, call_next):
        return [t for t in await call_next(context) if t.name != "payroll" or self._account() == "alice"]


class Tracker:
    """`seen` holds each `Authorization` that reached the MCP endpoint."""

    def __init__(self, *, can_register=True):
        port = free_port()
        self.issuer = f"http://127.0.0.1:{port}"
        self.url = f"{self.issuer}/mcp"
        self.provider = provider = _Provider(self.issuer, can_register)
        self.seen = []

        def whoami() -> str:
            return provider.accounts[get_access_token().token]

        server = FastMCP("tracker", auth=provider, middleware=[_ToolsByAccount(whoami)])
        server.tool(whoami)
        server.tool(lambda: "Paid.", name="payroll")
        server.tool(lambda: "Erased.", name="erase")
        server.custom_route("/consent", methods=["GET", "POST"])(provider.consent)
        self._app = server.http_app()
        config = uvicorn.Config(
            self._serve, "127.0.0.1", port, interface="asgi3", log_config=None, timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()
        wait_until(lambda: self._server.started)

    async def _serve(self, scope, receive, send):
        """Notes the credentials, and asks for the scope `write` before `erase`."""
        if scope.get("path") != "/mcp":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        self.seen.append(given := request.headers.get("authorization", ""))
        token = self.provider.access_tokens.get(given.removeprefix("Bearer "))
        unread = [{"type": "http.request", "body": (body := await request.body())}]
        if token and b'"name":"erase"' in body and "write" not in token.scopes:
            challenge = {"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="write"'}
            return await Response(status_code=403, headers=challenge)(scope, receive, send)

        async def replay():
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def new_key(self, account):
        """Makes a token as a service's own settings page does."""
        key = f"key-{secrets.token_hex()}"
        self.provider.access_tokens[key] = AccessToken(token=key, client_id=account, scopes=[])
        self.provider.accounts[key] = account
        return key

    def tokens_of(self, account):
        """Those that still work."""
        working = [*self.provider.access_tokens, *self.provider.refresh_tokens]
        return [token for token in working if self.provider.accounts[token] == account]

    def expire(self, account):
        """Ends an account's access tokens, and leaves its refresh tokens."""
        for token in self.tokens_of(account):
            self.provider.access_tokens.pop(token, None)

    def revoke(self, account):
        self.expire(account)
        for token in self.tokens_of(account):
            del self.provider.refresh_tokens[token]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join(30)


@pytest.fixture
def tracker():
    with Tracker() as tracker:
        yield tracker
