"""Users on the wire."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from sika.auth import accounts
from sika.storage.records import User

Role = Literal["admin", "user"]
NewPassword = Annotated[str, Field(min_length=accounts.MIN_LENGTH, max_length=accounts.MAX_LENGTH)]


class UserOut(BaseModel):
    id: str
    email: str
    system_role: Role
    disabled: bool
    oauth_provider: str | None
    created_at: datetime
    needs_setup: Literal[False] = False

    @classmethod
    def of(cls, user: User) -> Self:
        return cls(
            id=user.user_id,
            email=user.email,
            system_role="admin" if user.is_admin else "user",
            disabled=user.is_disabled,
            oauth_provider=user.oauth_provider,
            created_at=user.created_at,
        )
