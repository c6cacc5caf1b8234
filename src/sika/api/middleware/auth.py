"""Lets a request through only if it is a known user's, or its path is on the public list."""

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sika.api.errors import refusal
from sika.api.services import services_of
from sika.errors import UnavailableError

DOCS_ASSETS = "/docs/assets"

_PUBLIC = {"/health", "/docs", "/docs/oauth2-redirect", "/redoc", "/openapi.json"}
_HOW = "Send it as `Authorization: Bearer TOKEN` or `x-api-key: TOKEN`. `sika token create EMAIL` makes one."


def header_token(headers: Headers) -> str | None:
    """`Authorization` wins, since the SDKs add any LangSmith key that they find as `x-api-key`."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else headers.get("x-api-key")


class AuthMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = (
            scope["type"] == "lifespan"
            or scope["path"] in _PUBLIC
            or scope["path"].startswith(f"{DOCS_ASSETS}/")
        )
        refused = None if is_open else await _identify(scope)
        await (refused or self._app)(scope, receive, send)


async def _identify(scope: Scope) -> Response | None:
    token = header_token(Headers(scope=scope))
    try:
        scope["user"] = token and await services_of(scope).accounts.authenticate(token)
    except UnavailableError as error:
        return refusal(503, str(error))
    if scope["user"]:
        return None
    problem = "The token is not valid." if token else "This needs a token."
    return refusal(401, f"{problem} {_HOW}", {"WWW-Authenticate": "Bearer"})
