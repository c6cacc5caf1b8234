"""Lets a request through only if it is a known user's, or its path is on the public list."""

import re

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from sika.api.credentials import AUTH_ROUTES, token_of
from sika.api.errors import response_to
from sika.api.guests import admit_guest, is_open_to_guests
from sika.api.origins import require_this_machine
from sika.api.routers.web import is_for_web_app
from sika.api.services import services_of
from sika.errors import AuthError, SikaError
from sika.storage import users

DOCS_ASSETS = "/docs/assets"

PUBLIC = re.compile(
    rf"/health|/ready|/(api/)?ok|/docs|/docs/oauth2-redirect|{DOCS_ASSETS}/.*|/redoc|/openapi\.json"
    rf"|/api{AUTH_ROUTES}/(setup-status|initialize|register|login/local|token|logout|providers|(oauth|callback)/[^/]+)"
)
_HOW = (
    "Log in, or send a token as `Authorization: Bearer TOKEN` or `x-api-key: TOKEN`. "
    "`sika token create EMAIL` makes one."
)


class AuthMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        try:
            if scope["type"] != "lifespan":
                receive = await _identify(HTTPConnection(scope), receive)
        except SikaError as error:
            respond = response_to(error)
        await respond(scope, receive, send)


async def _identify(request: HTTPConnection, receive: Receive) -> Receive:
    """Returns where to read the body from, since an operator's authenticator may have read it."""
    sika = services_of(request.scope)
    if sika.auth.is_off:
        require_this_machine(request)
        request.scope["user"] = await sika.database.read(users.sole_user)
    elif not (PUBLIC.fullmatch(request.scope["path"]) or is_for_web_app(request.scope)):
        try:
            if not (token := token_of(request)):
                raise AuthError("not_authenticated", _HOW)
            request.scope["user"] = await sika.auth.logins.user_of(token)
        except AuthError as error:
            if error.code == "account_disabled" or not is_open_to_guests(request):
                raise
            request.scope["user"], receive = await admit_guest(request, receive)
    return receive
