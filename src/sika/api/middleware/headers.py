"""The security headers of every response that does not set its own."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sika.config.live import LiveConfig

_ALWAYS = {
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"SAMEORIGIN",
    b"referrer-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
    b"cache-control": b"no-store",
}
_OVER_HTTPS = _ALWAYS | {b"strict-transport-security": b"max-age=15552000"}


class SecurityHeadersMiddleware:
    def __init__(self, app: ASGIApp, config: LiveConfig) -> None:
        self._app = app
        self._config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                address = self._config.settings.server.public_url or scope["scheme"]
                wanted = _OVER_HTTPS if address.startswith("https") else _ALWAYS
                message["headers"] = [
                    *message["headers"],
                    *(pair for pair in wanted.items() if pair[0] not in own),
                ]
            await send(message)

        await self._app(scope, receive, send_with_headers)
