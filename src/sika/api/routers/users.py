"""Managing users, for admins."""

from fastapi import Request, Response
from pydantic import BaseModel, Field

from sika.api.authentication import AUTH_ROUTES
from sika.api.dependencies import Address, Admin, Sika
from sika.api.login_renewal import renew_login
from sika.api.routing import new_router
from sika.api.schemas.common import Body, without_nulls
from sika.api.schemas.users import NewPassword, Role, UserOut
from sika.auth.accounts import new_user
from sika.errors import InvalidInputError

router = new_router("users", f"{AUTH_ROUTES}/users")


class UserIn(Body):
    email: str
    password: NewPassword | None = None
    oauth_provider: str | None = Field(default=None, description="In place of a password.")
    system_role: Role = "user"


class UserPatch(Body):
    system_role: Role | None = None
    disabled: bool | None = None
    password: NewPassword | None = None
    revoke_tokens: bool = Field(default=False, description="Revoke all of their personal tokens.")


class Transfer(Body):
    to_user_id: str


class Transferred(BaseModel):
    threads: int
    projects: int
    schedules: int
    agents: int
    skills: int


@router.get("")
async def list_users(_: Admin, sika: Sika) -> dict[str, list[UserOut]]:
    return {"users": [UserOut.of(user) for user in await sika.auth.accounts.everyone()]}


@router.post("", status_code=201)
async def add_user(body: UserIn, admin: Admin, sika: Sika) -> UserOut:
    if (body.password is None) == (body.oauth_provider is None):
        raise InvalidInputError("password", "give either a `password` or an `oauth_provider`")
    if body.oauth_provider not in (None, *sika.config.settings.auth.oidc.providers):
        raise InvalidInputError(
            "oauth_provider", "there is no such provider under auth.oidc.providers"
        ).coded("sign_on_provider_unknown")
    user = new_user(body.email, is_admin=body.system_role == "admin", oauth_provider=body.oauth_provider)
    return UserOut.of(await sika.auth.accounts.add(user, body.password, by=admin.email))


@router.patch("/{user_id}")
async def change_user(
    user_id: str,
    body: UserPatch,
    request: Request,
    response: Response,
    address: Address,
    admin: Admin,
    sika: Sika,
) -> UserOut:
    """Disabling ends the user's logins and runs, and suspends their tokens.

    A new password ends their logins too. A browser that sets its own user's gets a new one.
    """
    changes = without_nulls(
        {"is_admin": body.system_role and body.system_role == "admin", "is_disabled": body.disabled}
    )
    user = await sika.users.change(admin, user_id, body.password, **changes)
    if body.revoke_tokens:
        await sika.auth.tokens.revoke_all(user, by=admin.email)
    if body.password and user_id == admin.user_id and not user.is_disabled:
        await renew_login(request, response, user, address)
    return UserOut.of(user)


@router.post("/{user_id}/transfer")
async def transfer_work(user_id: str, body: Transfer, admin: Admin, sika: Sika) -> Transferred:
    """Gives the user's threads, projects, schedules, agents and skills to another. Their runs are stopped."""
    return Transferred(**await sika.users.transfer(admin, user_id, body.to_user_id))


@router.delete("/{user_id}", status_code=204)
async def delete_user(user_id: str, admin: Admin, sika: Sika, to_user_id: str | None = None) -> None:
    """Removes the user with all that they own. What they shared goes to another, by default the caller."""
    await sika.users.delete(admin, user_id, to_user_id)
