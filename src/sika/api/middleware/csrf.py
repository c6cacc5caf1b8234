"""A browser sends cookies by itself, so a request that leans on one must show that our own page made it."""

import secrets

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from sika.api.errors import refusal
from sika.api.middleware.auth import header_token

LOGIN_COOKIE = "access_token"
CSRF_COOKIE = "csrf_token"

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class CsrfMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (
            scope["type"] == "http"
            and scope["method"] not in _SAFE_METHODS
            and _is_forged(HTTPConnection(scope))
        ):
            await refusal(403, "X-CSRF-Token must equal the csrf_token cookie.")(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _is_forged(request: HTTPConnection) -> bool:
    if header_token(request.headers) is not None or LOGIN_COOKIE not in request.cookies:
        return False
    expected, given = request.cookies.get(CSRF_COOKIE, ""), request.headers.get("x-csrf-token", "")
    return not (expected and secrets.compare_digest(expected.encode(), given.encode()))
