"""Single sign-on. These are pages that a browser passes through, so a failure leads to the login page."""

import re
from typing import Annotated
from urllib.parse import urlencode

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse

from sika.api.authentication import AUTH_ROUTES, is_https, public_origin, set_login_cookies
from sika.api.dependencies import Address, Services, Sika
from sika.api.routing import new_router
from sika.auth.audit import audit
from sika.auth.sign_on import FLOW_SECONDS
from sika.errors import AuthError

router = new_router("auth", AUTH_ROUTES)

# Browsers read two slashes, or a slash and a backslash, as another host, and skip control characters.
_OWN_PATH = re.compile(r"/(?!/)[^\\\x00-\x20]{0,1000}")


def _flow_cookie(provider: str) -> str:
    return f"sika_sso_{provider}"


def _to_page(sika: Services, path: str, **query: str) -> Response:
    origin = sika.config.settings.auth.oidc.frontend_base_url or ""
    return RedirectResponse(f"{origin}{path}?{urlencode(query)}", 302)


def _failed(sika: Services, provider: str, address: str, error: AuthError) -> Response:
    audit("sign_on_failed", provider=provider, address=address, reason=str(error)[:500])
    return _to_page(sika, "/login", error=error.code if error.code.startswith("sso_") else "sso_not_allowed")


@router.get("/providers")
async def list_providers(sika: Sika) -> dict[str, list[dict[str, str]]]:
    offered = sika.config.settings.auth.oidc.offered
    return {
        "providers": [
            {"id": name, "display_name": provider.display_name or name, "type": "oidc"}
            for name, provider in offered.items()
        ]
    }


@router.get("/oauth/{provider}", status_code=302)
async def begin_sign_on(
    provider: str,
    request: Request,
    address: Address,
    sika: Sika,
    next_path: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    """`next` is a path on this server. Anything else counts as `/`."""
    callback = f"{public_origin(request)}/api{AUTH_ROUTES}/callback/{provider}"
    try:
        url, flow = await sika.auth.sign_on.begin(
            provider, callback, next_path if _OWN_PATH.fullmatch(next_path) else "/"
        )
    except AuthError as error:
        return _failed(sika, provider, address, error)
    response = RedirectResponse(url, 302)
    response.set_cookie(
        _flow_cookie(provider), flow, max_age=FLOW_SECONDS, secure=is_https(request), httponly=True
    )
    return response


@router.get("/callback/{provider}", status_code=302)
async def finish_sign_on(
    provider: str,
    request: Request,
    address: Address,
    sika: Sika,
    state: str = "",
    code: str = "",
    error: str = "",
    error_description: str = "",
) -> Response:
    flow = request.cookies.get(_flow_cookie(provider), "")
    try:
        user, next_path = await sika.auth.sign_on.finish(
            provider, flow, state, code, f"{error} {error_description}"
        )
        login = await sika.auth.logins.begin(user, address)
    except AuthError as failure:
        return _failed(sika, provider, address, failure)
    response = _to_page(sika, "/auth/callback", next=next_path)
    set_login_cookies(request, response, login, remember=True)
    response.delete_cookie(_flow_cookie(provider), secure=is_https(request))
    return response
