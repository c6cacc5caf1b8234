"""A browser sends cookies by itself, so a request that leans on one must show that our own page made it."""

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from sika.api.credentials import AUTH_ROUTES, CSRF_COOKIE, CSRF_PURPOSE, LOGIN_COOKIE, header_token
from sika.api.errors import response_to
from sika.api.origins import require_own_page, require_page_that_keeps_cookies
from sika.api.services import services_of
from sika.errors import AuthError

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# These come before there is a CSRF token, so their Origin is checked instead.
_LOGGING_IN = {f"/api{AUTH_ROUTES}/{name}" for name in ("initialize", "register", "login/local", "token")}


class CsrfMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        try:
            if scope["type"] == "http" and scope["method"] not in _SAFE_METHODS:
                _check(HTTPConnection(scope))
        except AuthError as error:
            respond = response_to(error)
        await respond(scope, receive, send)


def _check(request: HTTPConnection) -> None:
    auth = services_of(request.scope).auth
    if request.scope["path"] in _LOGGING_IN:
        require_own_page(request)
        if not request.scope["path"].endswith("/token"):
            require_page_that_keeps_cookies(request)
    elif (
        not auth.is_off
        and header_token(request.headers) is None
        and (login := request.cookies.get(LOGIN_COOKIE))
    ):
        given = request.headers.get("x-csrf-token", "")
        if given != request.cookies.get(CSRF_COOKIE) or not auth.signer.is_seal(given, CSRF_PURPOSE, login):
            raise AuthError(
                "csrf_failed", "X-CSRF-Token must equal the csrf_token cookie that came with this login."
            )
