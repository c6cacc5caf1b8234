"""Gives each request an id, for its response, its log lines and its span. Counts and logs the response."""

import re
import time
from collections.abc import Awaitable
from uuid import uuid4

from fastapi.telemetry import TelemetryConfig
from opentelemetry import trace
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sika.api.errors import refusal
from sika.telemetry import logs
from sika.telemetry.service import Telemetry

_HEADER = "x-request-id"
_USABLE_ID = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
_PROBES = ("/health", "/ready", "/ok", "/metrics")
_MAX_LOGGED_PATH = 500


def request_spans(telemetry: Telemetry) -> TelemetryConfig:
    """FastAPI makes them itself."""
    if telemetry.traces is None:
        return {}
    return {"tracer_provider": telemetry.traces, "operation_spans": False, "exclude": _is_probe}


def _is_probe(scope: Scope) -> bool:
    return scope["path"] in _PROBES


class RequestIdMiddleware:
    def __init__(self, app: ASGIApp, telemetry: Telemetry) -> None:
        self._app = app
        self._responses = telemetry.metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given, began, status = Headers(scope=scope).get(_HEADER, ""), time.monotonic(), None
        request_id = given if _USABLE_ID.fullmatch(given) else uuid4().hex
        # Never reset: the request has its own task, and uvicorn logs a crash only after we have returned.
        logs.current_ids.set({"request_id": request_id})
        trace.get_current_span().set_attribute("sika.request_id", request_id)

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if status is None:
                status = message["status"]
                others = [pair for pair in message.get("headers", ()) if pair[0] != _HEADER.encode()]
                message["headers"] = [*others, (_HEADER.encode(), request_id.encode())]
                self._responses.labels(status).inc()
            return send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except Exception:
            if status is None:  # Starlette's own 500 would have no id.
                detail = f"The server failed. Its log has the cause, under the request id {request_id}."
                await refusal(500, detail)(scope, receive, send_with_id)
            raise
        finally:
            if status != 200 or not _is_probe(scope):
                path, seconds = scope["path"][:_MAX_LOGGED_PATH], round(time.monotonic() - began, 3)
                logs.note("request", method=scope["method"], path=path, status=status, seconds=seconds)
