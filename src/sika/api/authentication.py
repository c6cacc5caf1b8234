"""Finds out who is calling, from a token, a cookie or an operator's authenticator, and from which page."""

import re
from contextlib import suppress
from typing import Any

import orjson
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.datastructures import Headers
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sika.api import share_links
from sika.api.dependencies import services_of
from sika.api.errors import response_to
from sika.api.framed_pages import is_for_frame
from sika.api.routing import whole_body
from sika.api.web_app import is_for_web_app
from sika.auth.principal import Principal
from sika.auth.tokens import Login
from sika.errors import AuthError, AuthHandlerError, SikaError
from sika.hosting.auth import GuestAuthenticator

AUTH_ROUTES = "/v1/auth"
LOGIN_COOKIE = "access_token"
_CSRF_COOKIE = "csrf_token"
_CSRF_PURPOSE = "sika:csrf"
DOCS_ASSETS = "/docs/assets"

PUBLIC = re.compile(
    rf"/health|/ready|/(api/)?ok|/docs|/docs/oauth2-redirect|{DOCS_ASSETS}/.*|/redoc|/openapi\.json"
    r"|/api/downloads/[^/]+"
    rf"|/api{AUTH_ROUTES}/(setup-status|initialize|register|login/local|token|logout|providers|(oauth|callback)/[^/]+)"
)
_HOW = (
    "Log in, or send a token as `Authorization: Bearer TOKEN` or `x-api-key: TOKEN`. "
    "`sika token create EMAIL` makes one."
)
# These take only our own credentials. A guest's claims last for one request, so it gets no token or link.
_ACCOUNTS_ONLY = (f"/api{AUTH_ROUTES}", "/api/agents", "/api/channels")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# These come before there is a CSRF token, so their Origin is checked instead.
_LOGGING_IN = {f"/api{AUTH_ROUTES}/{name}" for name in ("initialize", "register", "login/local", "token")}
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_VALIDATION_ERROR = {
    "type": "object",
    "properties": {
        "detail": {"type": "string", "description": "The fields at fault, each with its problem."}
    },
    "required": ["detail"],
}


class AuthMiddleware:
    """Lets a request through only if it is a known user's, is on the public list, or reads a public link."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        try:
            if scope["type"] == "http":
                receive = await _identify(HTTPConnection(scope), receive)
            elif scope["type"] == "websocket":
                scope["user"] = await principal_for_post(HTTPConnection(scope), scope["path"], b"")
        except SikaError as error:
            respond = response_to(error)
        await respond(scope, receive, send)


async def principal_for_post(socket: HTTPConnection, path: str, body: bytes) -> Principal:
    """Authenticates a WebSocket, or one of its messages, as a POST with the headers that opened it.

    So an operator's authenticator sees one kind of request, and an old socket keeps no right that is gone.
    """
    as_post = {"type": "http", "method": "POST", "path": path, "scheme": _http_scheme(socket)}
    request, sika = HTTPConnection({**socket.scope, **as_post}), services_of(socket.scope)
    if sika.auth.is_off:
        return await _sole_user(request)

    async def hang_up() -> Message:
        return {"type": "http.disconnect"}

    return (await _authenticate(request, replaying(body, hang_up)))[0]


async def _sole_user(request: HTTPConnection) -> Principal:
    _require_this_machine(request)
    return Principal(await services_of(request.scope).auth.accounts.sole_user())


async def _identify(request: HTTPConnection, receive: Receive) -> Receive:
    """Puts the principal into the scope. Returns the body's source, which an authenticator may replace."""
    sika, scope = services_of(request.scope), request.scope
    if is_for_frame(scope):
        return receive
    if sika.auth.is_off:
        scope["user"] = await _sole_user(request)
    elif not (PUBLIC.fullmatch(scope["path"]) or is_for_web_app(scope)):
        try:
            scope["user"], receive = await _authenticate(request, receive)
        except (AuthError, AuthHandlerError):
            share_id = share_links.id_being_read(scope)
            if not (share_id and await sika.shares.is_public(share_id)):
                raise
            scope["user"] = None
    return receive


async def _authenticate(request: HTTPConnection, receive: Receive) -> tuple[Principal, Receive]:
    sika, scope = services_of(request.scope), request.scope
    try:
        if not (token := token_of(request)):
            raise AuthError("not_authenticated", _HOW)
        return Principal(await sika.auth.logins.user_of(token)), receive
    except AuthError as error:
        takes_guests = not scope["path"].startswith(_ACCOUNTS_ONLY)
        if error.code == "account_disabled" or not (sika.guests and takes_guests):
            raise
        return await _admit_guest(sika.guests, request, receive)


async def _admit_guest(
    guests: GuestAuthenticator, connection: HTTPConnection, receive: Receive
) -> tuple[Principal, Receive]:
    """Shows a request to the authenticator of a langgraph.json."""
    scope, body, parsed, wants = connection.scope, None, None, guests.parameters
    is_upload = connection.headers.get("content-type", "").startswith("multipart/")
    if {"body", "request"} & wants and not is_upload:
        body = await whole_body(Request(scope, receive))
        with suppress(orjson.JSONDecodeError):
            parsed = orjson.loads(body)
    path_params = _path_params(scope) if {"path_params", "request"} & wants else {}
    offered = {
        "request": Request({**scope, "path_params": path_params}, replaying(body or b"", receive)),
        "scope": scope,
        "body": parsed,
        "path": scope["path"].removeprefix("/api"),
        "method": scope["method"],
        "path_params": path_params,
        "query_params": dict(connection.query_params),
        "headers": dict(scope["headers"]),
        "authorization": connection.headers.get("authorization"),
    }
    return await guests.authenticate(offered), receive if body is None else replaying(body, receive)


def _path_params(scope: Scope) -> dict[str, str]:
    """Works out the path parameters of a request that has not been routed yet."""
    for route in iter_route_contexts(scope["app"].routes):
        if scope["method"] in (route.methods or ()) and (found := route.path_regex.match(scope["path"])):
            return dict(found.groupdict())
    return {}


def replaying(body: bytes, receive: Receive) -> Receive:
    unsent: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unsent.pop() if unsent else await receive()

    return replay


class CsrfMiddleware:
    """Checks that a request with a login cookie comes from our own page. Browsers add cookies unasked."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self._app
        try:
            if scope["type"] == "http" and scope["method"] not in _SAFE_METHODS:
                _check_csrf(HTTPConnection(scope))
            elif scope["type"] == "websocket" and _header_token(Headers(scope=scope)) is None:
                # A page can give a socket no header, and CORS does not keep other sites from reading one.
                _require_own_page(HTTPConnection(scope))
        except AuthError as error:
            respond = response_to(error)
        await respond(scope, receive, send)


def _check_csrf(request: HTTPConnection) -> None:
    auth = services_of(request.scope).auth
    if request.scope["path"] in _LOGGING_IN:
        _require_own_page(request)
        if not request.scope["path"].endswith("/token"):
            _require_page_that_keeps_cookies(request)
    elif (
        not auth.is_off
        and _header_token(request.headers) is None
        and (login := request.cookies.get(LOGIN_COOKIE))
    ):
        given = request.headers.get("x-csrf-token", "")
        if given != request.cookies.get(_CSRF_COOKIE) or not auth.signer.verify_hmac(
            given, _CSRF_PURPOSE, login
        ):
            raise AuthError(
                "csrf_failed", "X-CSRF-Token must equal the csrf_token cookie that came with this login."
            )


def _header_token(headers: Headers) -> str | None:
    """Reads the token. `Authorization` wins, since the SDKs send any LangSmith key as `x-api-key`."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    # An empty one is what an unset variable leaves, and must not hide a credential that is there.
    return (scheme.lower() == "bearer" and token.strip()) or headers.get("x-api-key") or None


def token_of(request: HTTPConnection) -> str | None:
    token = _header_token(request.headers)
    return request.cookies.get(LOGIN_COOKIE) if token is None else token


def token_to_recheck(request: HTTPConnection) -> str | None:
    """The token that has to stay valid while a stream is open. A guest's is not ours to check."""
    is_ours = not services_of(request.scope).auth.is_off and request.user.claims is None
    return token_of(request) if is_ours else None


def set_login_cookies(request: HTTPConnection, response: Response, login: Login, *, remember: bool) -> None:
    """Sets the login and its CSRF token. The token is tied to the login, so a planted cookie is of no use."""
    csrf_token = services_of(request.scope).auth.signer.hmac(_CSRF_PURPOSE, login.token)
    for name, value in ((LOGIN_COOKIE, login.token), (_CSRF_COOKIE, csrf_token)):
        response.set_cookie(
            name,
            value,
            max_age=login.seconds if remember else None,
            secure=is_https(request),
            httponly=name == LOGIN_COOKIE,
        )


def clear_login_cookies(request: HTTPConnection, response: Response) -> None:
    for name in (LOGIN_COOKIE, _CSRF_COOKIE):
        response.delete_cookie(name, secure=is_https(request))


def public_origin(request: HTTPConnection) -> str:
    """The address by which people reach this server."""
    return services_of(request.scope).config.settings.server.public_url or _as_addressed(request)


def is_https(request: HTTPConnection) -> bool:
    return request.scope["scheme"] == "https" or public_origin(request).startswith("https:")


def _require_own_page(request: HTTPConnection) -> None:
    """Refuses a request from another site's page. A program sends no Origin, and has no cookies to lose."""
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


def _require_page_that_keeps_cookies(request: HTTPConnection) -> None:
    """Refuses a login over plain HTTP where cookies are Secure. The browser would drop them unnoticed."""
    origin = request.headers.get("origin", "")
    is_plain = origin.startswith("http:") and origin == _as_addressed(request)
    if is_plain and is_https(request) and not _is_addressed_as_loopback(request):
        raise AuthError(
            "origin_not_allowed",
            f"The page is at {origin[:200]}, but logins are for HTTPS alone. "
            f"Open {public_origin(request)}, or change server.public_url.",
        )


def _require_this_machine(request: HTTPConnection) -> None:
    """Refuses all but localhost. With no login, another site could reach us by a name that it points here."""
    if not _is_addressed_as_loopback(request) or "x-forwarded-for" in request.headers:
        raise AuthError(
            "origin_not_allowed", "With --no-auth, Sika answers only at localhost, and not through a proxy."
        )
    _require_own_page(request)


def _is_addressed_as_loopback(request: HTTPConnection) -> bool:
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    return (name if port.isdigit() else host) in _LOOPBACK_NAMES


def _as_addressed(request: HTTPConnection) -> str:
    return f"{_http_scheme(request)}://{request.headers.get('host', '')}"


def _http_scheme(request: HTTPConnection) -> str:
    return "https" if request.scope["scheme"] in ("https", "wss") else "http"


def document_bearer_auth(app: FastAPI) -> None:
    """Adds authentication and our errors to the OpenAPI document, since FastAPI sees neither."""
    generate = app.openapi

    def with_security() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {
            "password": {
                "type": "oauth2",
                "flows": {"password": {"tokenUrl": f"/api{AUTH_ROUTES}/token", "scopes": {}}},
            },
            "token": {"type": "http", "scheme": "bearer"},
        }
        document["security"] = [{"password": []}, {"token": []}]
        for path in filter(PUBLIC.fullmatch, document["paths"]):
            for operation in document["paths"][path].values():
                operation["security"] = []
        document["components"]["schemas"]["HTTPValidationError"] = _VALIDATION_ERROR
        document["components"]["schemas"].pop("ValidationError", None)
        return document

    app.openapi = with_security  # type: ignore[method-assign]
