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


def require_this_machine(request: HTTPConnection) -> None:
    """With no login, another site could reach us through the browser, by a name that it points here."""
    host = request.headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    if (name if port.isdigit() else host) not in _LOOPBACK_NAMES or "x-forwarded-for" in request.headers:
        raise AuthError(
            "origin_not_allowed", "With --no-auth, Sika answers only at localhost, and not through a proxy."
        )
    require_own_page(request)


def _as_addressed(request: HTTPConnection) -> str:
    return f"{request.scope['scheme']}://{request.headers.get('host', '')}"
