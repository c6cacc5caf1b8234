"""The address by which people reach this server, and which pages may act on it."""

from starlette.requests import HTTPConnection

from sika.api.services import services_of
from sika.errors import AuthError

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
