"""Who a run is for, as graphs and `Auth` handlers see it, and as it is stored for later."""

from typing import Any, Self

from sika.storage.records import Json, User, Visitor


class GraphUser(dict[str, Any]):
    """The SDK's `BaseUser`, whose fields are both keys and attributes."""

    @classmethod
    def of(cls, user: User) -> Self:
        claims = user.claims if isinstance(user, Visitor) else claims_of(user)
        return cls({"display_name": claims["identity"], "is_authenticated": True, "permissions": []} | claims)

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def claims_of(user: User) -> Json:
    return {"identity": user.user_id, "display_name": user.email, "permissions": ["admin"] * user.is_admin}


def own_id(user: User) -> str:
    return user.own_id if isinstance(user, Visitor) else user.user_id


def remembered(user: User) -> Json | None:
    return {"own_id": user.own_id, "claims": user.claims} if isinstance(user, Visitor) else None


def recalled(owner: User, visitor: Json | None) -> User:
    if visitor is None:
        return owner
    return Visitor(**{name: getattr(owner, name) for name in User.__dataclass_fields__}, **visitor)
