"""Which models, tools, MCP servers and agents a user may use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, Self, get_args

from sqlalchemy import Connection

from sika.config.authorization import AuthorizationSettings, Policy
from sika.errors import ForbiddenError
from sika.storage import groups
from sika.storage.records import GUEST_PREFIX, User

Kind = Literal["models", "tools", "mcp_servers", "agents"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Permissions:
    """By default, all is allowed."""

    allowed: Mapping[str, Sequence[str]] = field(default_factory=dict)  # names or patterns, by kind
    of_role: Mapping[str, Policy] = field(default_factory=dict)  # These hold on top, for admins too.

    @classmethod
    def load(cls, db: Connection, user: User, roles: AuthorizationSettings | None = None) -> Self:
        """Adds up the lists of the user's groups. Where none has a list, the default's holds."""
        default: dict[str, list[str]] = {}
        own: dict[str, list[str]] = {}
        for group in () if user.is_admin else groups.that_apply(db, user.user_id):
            for kind, names in group.allowed.items():
                (default if group.group_id == groups.DEFAULT else own).setdefault(kind, []).extend(names)
        roles = roles or AuthorizationSettings()
        role = (
            "admin"
            if user.is_admin
            else roles.default_role
            if user.user_id.startswith(GUEST_PREFIX)
            else "user"
        )
        return cls(default | own, roles.policies_of(role))

    def allows(self, kind: Kind, name: str) -> bool:
        patterns = self.allowed.get(kind)
        is_listed = patterns is None or any(name == each or fnmatchcase(name, each) for each in patterns)
        return is_listed and self.role_allows(kind, name)

    def role_allows(self, kind: Kind, name: str) -> bool:
        if not (policy := self.of_role.get(kind)):
            return True
        # `python` can do all that `bash` can, and DeerFlow's policies do not know it.
        return policy.allows(name) and not (kind == "tools" and name == "python" and "bash" in policy.deny)

    def model(self, asked: str | None, configured: Sequence[str]) -> str | None:
        """Gives the model that was asked for, or else the first that is allowed. Raises if there is none.

        A name that is not configured is given back, for whoever checks the run's options to refuse.
        """
        name = asked or next(
            (each for each in configured if self.allows("models", each)), next(iter(configured), None)
        )
        if name and name in configured and not self.allows("models", name):
            problem = f"model_name: you may not use the model '{name}'. Pick another, or ask an admin."
            raise ForbiddenError(problem).coded("model_not_allowed", model=name)
        return name
