"""Takes the client's address and scheme from forwarded headers, if a trusted proxy sent them."""

from typing import Any

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from sika.config.live import LiveConfig


class ProxyMiddleware:
    def __init__(self, app: ASGIApp, config: LiveConfig) -> None:
        self._app: Any = app
        self._config = config
        self._trusted: object = []
        self._behind_proxies: Any = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (trusted := self._config.settings.server.trusted_proxies) != self._trusted:
            self._trusted = trusted
            self._behind_proxies = ProxyHeadersMiddleware(self._app, [*map(str, trusted)])
        await self._behind_proxies(scope, receive, send)
