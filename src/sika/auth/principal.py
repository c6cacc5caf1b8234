"""Who is asking."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Connection

from sika.errors import NotFoundError
from sika.storage import users
from sika.storage.records import Json, User


class GraphUser(dict[str, Any]):
    """A principal as graphs and `Auth` handlers see it: the SDK's `BaseUser`, with keys as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True, slots=True)
class Principal:
    """The authenticated caller of a service. Its id is always its own, also on another user's thread."""

    account: User
    # Only a guest has these: what the authenticator of a langgraph.json said of them.
    claims: Mapping[str, Any] | None = None

    @classmethod
    def load(cls, db: Connection, user_id: str, claims: Json | None = None) -> Self:
        """The principal behind a stored run or schedule. A deleted account counts as a disabled one."""
        try:
            return cls(users.get(db, user_id), claims)
        except NotFoundError:
            return cls(User(user_id, "(deleted)", is_admin=False, is_disabled=True), claims)

    @property
    def user_id(self) -> str:
        return self.account.user_id

    @property
    def email(self) -> str:
        return self.account.email

    def stored_claims(self) -> Json | None:
        """A copy of the claims, which nobody can change the principal through."""
        return None if self.claims is None else deepcopy(dict(self.claims))

    def for_graph(self) -> GraphUser:
        claims = self.stored_claims() or {
            "identity": self.user_id,
            "display_name": self.email,
            "permissions": ["admin"] * self.account.is_admin,
        }
        defaults = {"display_name": claims["identity"], "is_authenticated": True, "permissions": []}
        return GraphUser(defaults | claims)
