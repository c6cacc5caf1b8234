"""A user's personal tokens."""

from datetime import datetime

from pydantic import BaseModel, Field

from sika.api.authentication import AUTH_ROUTES
from sika.api.dependencies import Caller, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body, shown
from sika.auth.tokens import MAX_DAYS

router = new_router("tokens", f"{AUTH_ROUTES}/tokens")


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


@router.post("", status_code=201)
async def create_token(body: TokenIn, user: Caller, sika: Sika) -> NewToken:
    token, secret = await sika.auth.tokens.create(user, body.name, body.expires_in_days)
    return NewToken(**shown(token, NewToken, id=token.token_id, token=secret))


@router.get("")
async def list_tokens(user: Caller, sika: Sika) -> dict[str, list[TokenOut]]:
    return {
        "tokens": [
            TokenOut(**shown(token, TokenOut, id=token.token_id)) for token in await sika.auth.tokens.of(user)
        ]
    }


@router.delete("/{token_id}", status_code=204)
async def revoke_token(token_id: str, user: Caller, sika: Sika) -> None:
    await sika.auth.tokens.revoke(user, token_id)
