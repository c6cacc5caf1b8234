"""The address by which people reach this server, and which pages may act on it.

Where a request carries its token, and the cookies that a browser is given.

Shows a request to the authenticator of a langgraph.json.

A browser sends cookies by itself, so a request that leans on one must show that our own page made it.

Lets a request through only if it is a known user's, or its path is on the public list.
"""

import re
from contextlib import suppress

import orjson
from fastapi.routing import iter_route_contexts
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sika.api.dependencies import services_of
from sika.api.errors import response_to
from sika.api.routers.web import is_for_web_app
from sika.api.routing import whole_body
from sika.auth.tokens import Login
from sika.errors import AuthError, SikaError
from sika.storage import users
from sika.storage.records import User

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")


def public_origin(request: HTTPConnection) -> str:
    return services_of(request.scope).config.settings.server.public_url or _as_addressed(request)


def is_https(request: HTTPConnection) -> bool:
    return request.scope["scheme"] == "https" or public_origin(request).startswith("https:")


def require_own_page(request: HTTPConnection) -> None:
    """A program sends no Origin, and has no cookies to be tricked out of."""
    origin, listed = (
        request.headers.get("origin"),
        services_of(request.scope).config.settings.server.cors_origins,
    )
    if request.headers.get("sec-fetch-site") == "same-origin":
        return
    if origin is not None and origin not in (public_origin(request), _as_addressed(request), *listed):
        raise AuthError(
            "origin_not_allowed",
            f"The page is at {origin[:200]}, but this server takes itself to be at "
            f"{public_origin(request)[:200]}. "
            "Behind a proxy, set server.public_url. For another site, add it to server.cors_origins.",
        )


def require_page_that_keeps_cookies(request: HTTPConnection) -> None:
    """A browser drops a Secure cookie that comes over plain HTTP, so the login would only seem to work."""
    origin = request.headers.get("origin", "")
    is_plain = origin.startswith("http:") and origin == _as_addressed(request)
    if is_plain and is_https(request) and not _is_addressed_as_loopback(request):
        raise AuthError(
            "origin_not_allowed",
            f"The page is at {origin[:200]}, but logins are for HTTPS alone. "
            f"Open {public_origin(request)}, or change server.public_url.",
        )


def require_this_machine(request: HTTPConnection) -> None:
    """With no login, another site could reach us through the browser, by a name that it points here."""
    if not _is_addressed_as_loopback(request) or "x-forwarded-for" in request.headers:
        raise AuthError(
            "origin_not_allowed", "With --no-auth, Sika answers only at localhost, and not through a proxy."
        )
    require_own_page(request)


def _is_addressed_as_loopback(request: HTTPConnection) -> bool:
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    return (name if port.isdigit() else host) in _LOOPBACK_NAMES


def _as_addressed(request: HTTPConnection) -> str:
    return f"{request.scope['scheme']}://{request.headers.get('host', '')}"


AUTH_ROUTES = "/v1/auth"
LOGIN_COOKIE = "access_token"
CSRF_COOKIE = "csrf_token"
CSRF_PURPOSE = "sika:csrf"


def header_token(headers: Headers) -> str | None:
    """`Authorization` wins, since the SDKs add any LangSmith key that they find as `x-api-key`."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    # An empty one is what an unset variable leaves, and must not hide a credential that is there.
    return (scheme.lower() == "bearer" and token.strip()) or headers.get("x-api-key") or None


def token_of(request: HTTPConnection) -> str | None:
    token = header_token(request.headers)
    return request.cookies.get(LOGIN_COOKIE) if token is None else token


def set_login_cookies(request: HTTPConnection, response: Response, login: Login, *, remember: bool) -> None:
    """The two last equally long. The CSRF token is tied to the login, so a planted cookie is of no use."""
    csrf_token = services_of(request.scope).auth.signer.seal(CSRF_PURPOSE, login.token)
    for name, value in ((LOGIN_COOKIE, login.token), (CSRF_COOKIE, csrf_token)):
        response.set_cookie(
            name,
            value,
            max_age=login.seconds if remember else None,
            secure=is_https(request),
            httponly=name == LOGIN_COOKIE,
        )


def clear_login_cookies(request: HTTPConnection, response: Response) -> None:
    for name in (LOGIN_COOKIE, CSRF_COOKIE):
        response.delete_cookie(name, secure=is_https(request))


# A guest must not get a token of ours, nor reach assistants by a route that has no handler.
_OURS_ALONE = (f"/api{AUTH_ROUTES}", "/api/agents", "/api/channels")


def is_open_to_guests(request: HTTPConnection) -> bool:
    wants = services_of(request.scope).policy.wants
    return (
        wants is not None
        and request.scope["type"] == "http"
        and not request.scope["path"].startswith(_OURS_ALONE)
    )


async def admit_guest(connection: HTTPConnection, receive: Receive) -> tuple[User, Receive]:
    sika, scope = services_of(connection.scope), connection.scope
    body, parsed, wants = None, None, sika.policy.wants or set()
    is_upload = connection.headers.get("content-type", "").startswith("multipart/")
    if {"body", "request"} & wants and not is_upload:
        body = await whole_body(Request(scope, receive))
        with suppress(orjson.JSONDecodeError):
            parsed = orjson.loads(body)
    path_params = _path_params(scope) if {"path_params", "request"} & wants else {}
    offered = {
        "request": Request({**scope, "path_params": path_params}, _replaying(body or b"", receive)),
        "scope": scope,
        "body": parsed,
        "path": scope["path"].removeprefix("/api"),
        "method": scope["method"],
        "path_params": path_params,
        "query_params": dict(connection.query_params),
        "headers": dict(scope["headers"]),
        "authorization": connection.headers.get("authorization"),
    }
    return await sika.policy.authenticate(offered), receive if body is None else _replaying(body, receive)


def _path_params(scope: Scope) -> dict[str, str]:
    """The request has not been routed yet."""
    for route in iter_route_contexts(scope["app"].routes):
        if scope["method"] in (route.methods or ()) and (found := route.path_regex.match(scope["path"])):
            return dict(found.groupdict())
    return {}


def _replaying(body: bytes, receive: Receive) -> Receive:
    unsent: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unsent.pop() if unsent else await receive()

    return replay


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
