"""The ASGI middleware that comes before authentication."""

import re
import time
from collections.abc import Awaitable
from typing import Any
from uuid import uuid4

from fastapi.telemetry import TelemetryConfig
from opentelemetry import trace
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from sika.api import framed_pages, share_links
from sika.api.errors import refusal
from sika.config.live import LiveConfig
from sika.telemetry import logs
from sika.telemetry.service import Telemetry

_HEADER = "x-request-id"
_USABLE_ID = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
_PROBES = ("/health", "/ready", "/ok", "/metrics")
_MAX_LOGGED_PATH = 500
_ALIAS = "/api/langgraph/"
_HANDSHAKES = {"websocket.accept": 101, "websocket.close": 403}
_ALWAYS = {
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"SAMEORIGIN",
    b"referrer-policy": b"same-origin",
    b"cross-origin-opener-policy": b"same-origin",
    b"cache-control": b"no-store",
}
_OVER_HTTPS = _ALWAYS | {b"strict-transport-security": b"max-age=15552000"}


def request_spans(telemetry: Telemetry) -> TelemetryConfig:
    """Configures the spans that FastAPI makes for requests."""
    if telemetry.traces is None:
        return {}
    return {"tracer_provider": telemetry.traces, "operation_spans": False, "exclude": _is_untraced}


def _is_untraced(scope: Scope) -> bool:
    return _is_probe(scope) or framed_pages.is_for_frame(scope) or share_links.has_id(scope["path"])


def _is_probe(scope: Scope) -> bool:
    return scope["path"] in _PROBES


class RequestIdMiddleware:
    """Gives each request an id, for its response, log lines and span. Counts and logs the response."""

    def __init__(self, app: ASGIApp, telemetry: Telemetry) -> None:
        self._app = app
        self._responses = telemetry.metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        given, began, status = Headers(scope=scope).get(_HEADER, ""), time.monotonic(), None
        request_id = given if _USABLE_ID.fullmatch(given) else uuid4().hex
        # Never reset: the request has its own task, and uvicorn logs a crash only after we have returned.
        logs.current_ids.set({"request_id": request_id})
        trace.get_current_span().set_attribute("sika.request_id", request_id)

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if status is None:
                status = _HANDSHAKES.get(message["type"]) or message["status"]
                others = [pair for pair in message.get("headers", ()) if pair[0] != _HEADER.encode()]
                message["headers"] = [*others, (_HEADER.encode(), request_id.encode())]
                self._responses.labels(status).inc()
            return send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            if status is None:  # Starlette's own 500 would have no id.
                detail = f"The server failed. Its log has the cause, under the request id {request_id}."
                await refusal(500, detail, "server_failed")(scope, receive, send_with_id)
            raise
        finally:
            if status != 200 or not _is_probe(scope):
                path = (
                    framed_pages.PREFIX
                    if framed_pages.is_for_frame(scope)
                    else share_links.for_log(scope["path"])[:_MAX_LOGGED_PATH]
                )
                seconds = round(time.monotonic() - began, 3)
                method = scope.get("method", "GET")  # A WebSocket's scope has none.
                logs.log_event("request", method=method, path=path, status=status, seconds=seconds)


class PreparationMiddleware:
    """Makes a request's path canonical, and brings the config up to date."""

    def __init__(self, app: ASGIApp, config: LiveConfig) -> None:
        self._app = app
        self._config = config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            await self._config.refresh()
            if scope["path"].startswith(_ALIAS):
                scope = {**scope, "path": "/api/" + scope["path"].removeprefix(_ALIAS)}
        await self._app(scope, receive, send)


class ProxyMiddleware:
    """Takes the client's address and scheme from forwarded headers, if a trusted proxy sent them."""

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


class SecurityHeadersMiddleware:
    """Adds the security headers that a response has not set itself."""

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


class CorsMiddleware(CORSMiddleware):
    """Starlette's CORS middleware, with the origins of the config in force."""

    def __init__(self, app: ASGIApp, config: LiveConfig) -> None:
        super().__init__(
            app,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,
            allow_private_network=True,
            expose_headers=[
                "Location",
                "Content-Location",
                "X-Pagination-Next",
                "Retry-After",
                "X-Request-ID",
            ],
        )
        self._config = config

    def is_allowed_origin(self, origin: str) -> bool:
        return origin in self._config.settings.server.cors_origins
