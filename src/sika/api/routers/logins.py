"""Setting up, registering, logging in and out with a password, and a user's personal tokens."""

from datetime import datetime
from typing import Annotated, Literal

import orjson
from fastapi import Form, Request, Response
from pydantic import BaseModel, Field

from sika.api.authentication import AUTH_ROUTES, clear_login_cookies, set_login_cookies, token_of
from sika.api.dependencies import Address, Caller, Sika
from sika.api.errors import response_to
from sika.api.login_renewal import renew_login
from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import Body, shown
from sika.api.schemas.users import NewPassword, UserOut
from sika.auth.tokens import MAX_DAYS
from sika.errors import AuthError, LimitError

router = new_router("auth", AUTH_ROUTES)


class SetupStatus(BaseModel):
    needs_setup: bool
    registration_enabled: bool
    auth_enabled: bool


class Registration(Body):
    email: str
    password: NewPassword
    remember_me: bool = True


class Setup(Registration):
    token: str = Field(default="", description="From the /setup link that the server prints.")


class Credentials(BaseModel):
    username: str = Field(description="The email address.")
    password: str
    remember_me: bool = True


class PasswordChange(Body):
    current_password: str
    new_password: NewPassword
    new_email: str | None = None
    revoke_tokens: bool = Field(default=False, description="Also revoke all personal tokens.")
    remember_me: bool | None = Field(default=None, description="Left out, as for the login that asks.")


class LoggedIn(BaseModel):
    expires_in: int
    needs_setup: Literal[False] = False


class BearerToken(BaseModel):
    access_token: str
    token_type: Literal["bearer"] = "bearer"
    expires_in: int


class TokenIn(Body):
    name: str = Field(min_length=1, max_length=100)
    expires_in_days: float | None = Field(default=None, gt=0, le=MAX_DAYS)


class TokenOut(BaseModel):
    id: str
    name: str
    created_at: datetime
    expires_at: datetime | None


class NewToken(TokenOut):
    token: str = Field(description="Shown this once.")


@router.get("/setup-status")
async def setup_status(sika: Sika) -> SetupStatus:
    has_admin = await sika.auth.local.setup_token() is None
    return SetupStatus(
        needs_setup=not (has_admin or sika.auth.is_off),
        registration_enabled=has_admin and sika.config.settings.auth.local.allow_registration,
        auth_enabled=not sika.auth.is_off,
    )


@router.post("/initialize", status_code=201)
async def initialize(
    body: Setup, request: Request, response: Response, address: Address, sika: Sika
) -> UserOut:
    """Makes the first admin, and logs them in."""
    user = await sika.auth.local.set_up(body.token, body.email, body.password, address)
    login = await sika.auth.logins.begin(user, address, remember=body.remember_me)
    set_login_cookies(request, response, login, remember=body.remember_me)
    return UserOut.of(user)


@router.post("/register", status_code=201)
async def register(
    body: Registration, request: Request, response: Response, address: Address, sika: Sika
) -> UserOut:
    user = await sika.auth.local.register(body.email, body.password, address)
    login = await sika.auth.logins.begin(user, address, remember=body.remember_me)
    set_login_cookies(request, response, login, remember=body.remember_me)
    return UserOut.of(user)


@router.post("/login/local")
async def log_in(
    form: Annotated[Credentials, Form()], request: Request, response: Response, address: Address, sika: Sika
) -> LoggedIn:
    """For browsers: the login comes as a cookie."""
    login = await sika.auth.local.log_in(form.username, form.password, address, remember=form.remember_me)
    set_login_cookies(request, response, login, remember=form.remember_me)
    return LoggedIn(expires_in=login.seconds)


@router.post("/token", response_model=BearerToken)
async def get_bearer_token(
    form: Annotated[Credentials, Form()], address: Address, sika: Sika
) -> BearerToken | Response:
    """For programs: the login comes as a Bearer token."""
    try:
        login = await sika.auth.local.log_in(form.username, form.password, address)
    except (AuthError, LimitError) as error:
        return _oauth_refusal(error)
    return BearerToken(access_token=login.token, expires_in=login.seconds)


def _oauth_refusal(error: Exception) -> Response:
    """Adds the two fields in which OAuth clients and Authorize in /docs look for the reason."""
    ours = response_to(error)
    del ours.headers["content-length"]
    body = orjson.loads(ours.body) | {"error": "invalid_grant", "error_description": str(error)}
    return JsonResponse(body, ours.status_code, dict(ours.headers))


@router.post("/logout")
async def log_out(request: Request, response: Response, address: Address, sika: Sika) -> dict[str, str]:
    """Ends the login that the request carries, as a cookie or as a Bearer token."""
    if token := token_of(request):
        await sika.auth.logins.end(token, address)
        clear_login_cookies(request, response)
    return {"message": "Logged out."}


@router.get("/me")
async def me(caller: Caller) -> UserOut:
    return UserOut.of(caller.account)


@router.post("/change-password")
async def change_password(
    body: PasswordChange, request: Request, response: Response, address: Address, caller: Caller, sika: Sika
) -> dict[str, str]:
    """Ends every login. A browser that asks gets a new one."""
    user = await sika.auth.local.change_password(
        caller.account, body.current_password, body.new_password, body.new_email, address
    )
    if body.revoke_tokens:
        await sika.auth.tokens.revoke_all(user, by=user.email)
    await renew_login(request, response, user, address, body.remember_me)
    return {"message": "The password is changed."}


@router.post("/tokens", status_code=201)
async def create_token(body: TokenIn, caller: Caller, sika: Sika) -> NewToken:
    token, secret = await sika.auth.tokens.create(caller.account, body.name, body.expires_in_days)
    return NewToken(**shown(token, NewToken, id=token.token_id, token=secret))


@router.get("/tokens")
async def list_tokens(caller: Caller, sika: Sika) -> dict[str, list[TokenOut]]:
    return {
        "tokens": [
            TokenOut(**shown(token, TokenOut, id=token.token_id))
            for token in await sika.auth.tokens.of(caller.account)
        ]
    }


@router.delete("/tokens/{token_id}", status_code=204)
async def revoke_token(token_id: str, caller: Caller, sika: Sika) -> None:
    await sika.auth.tokens.revoke(caller.account, token_id)
