"""Where a request carries its token, and the cookies that a browser is given."""

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import Response

from sika.api.origins import is_https
from sika.api.services import services_of
from sika.auth.logins import Login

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
