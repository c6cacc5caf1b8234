"""Keeps a browser logged in when its user sets a new password, which ends all their logins."""

from fastapi import Request, Response

from sika.api.authentication import LOGIN_COOKIE, set_login_cookies
from sika.api.dependencies import services_of
from sika.storage.records import User


async def renew_login(
    request: Request, response: Response, user: User, address: str, remember: bool | None = None
) -> None:
    """Gives a browser a new login. Unless `remember` is given, it outlasts the browser if the old one did."""
    if not (ended := request.cookies.get(LOGIN_COOKIE)):
        return
    logins = services_of(request.scope).auth.logins
    remember = logins.is_remembered(ended) if remember is None else remember
    login = await logins.begin(user, address, remember=remember)
    set_login_cookies(request, response, login, remember=remember)
