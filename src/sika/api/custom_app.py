"""Serves the routes of an operator's own application, after ours and behind our auth."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.datastructures import URLPath
from starlette.routing import BaseRoute, Match, NoMatchFound
from starlette.types import Receive, Scope, Send

from sika.errors import AuthError

# What ASGI defines. The rest of our scope is our router's own.
_PASSED_ON = (
    "type", "asgi", "http_version", "method", "scheme", "raw_path", "query_string", "root_path", "headers",
    "client", "server", "extensions", "subprotocols",
)  # fmt: skip


class CustomRoutes(BaseRoute):
    """Matches the application's routes at their own paths, and under /api, where the clients' base URL is."""

    def __init__(self, app: Starlette) -> None:
        self._app = app

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        return (Match.FULL if self.path_for(scope) else Match.NONE), {}

    def path_for(self, scope: Scope) -> str | None:
        for path in (scope["path"], scope["path"].removeprefix("/api")):
            if any(route.matches({**scope, "path": path})[0] is not Match.NONE for route in self._app.routes):
                return str(path)
        return None

    def url_path_for(self, name: str, /, **path_params: object) -> URLPath:
        raise NoMatchFound(name, path_params)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "user" not in scope:
            raise AuthError("not_authenticated", "Log in, or send a token.")
        own = {key: scope[key] for key in _PASSED_ON if key in scope}
        state = {**scope.get("state", {}), **self._state}
        await self._app(
            own | {"path": self.path_for(scope), "user": scope["user"].for_graph(), "state": state},
            receive,
            send,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._app.router.lifespan_context(self._app) as state:
            self._state = state or {}
            yield
