"""Which models, tools, MCP servers and agents a user may use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, Self, get_args

from sqlalchemy import Connection

from sika.storage import groups
from sika.storage.records import User

Kind = Literal["models", "tools", "mcp_servers", "agents"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Permissions:
    """By default, all is allowed."""

    allowed: Mapping[str, Sequence[str]] = field(default_factory=dict)  # names or patterns, by kind

    @classmethod
    def load(cls, db: Connection, user: User) -> Self:
        """Adds up the lists of the user's groups. Where none has a list, the default's holds."""
        default: dict[str, list[str]] = {}
        own: dict[str, list[str]] = {}
        for group in () if user.is_admin else groups.that_apply(db, user.user_id):
            for kind, names in group.allowed.items():
                (default if group.group_id == groups.DEFAULT else own).setdefault(kind, []).extend(names)
        return cls(default | own)

    def allows(self, kind: Kind, name: str) -> bool:
        patterns = self.allowed.get(kind)
        return patterns is None or any(name == each or fnmatchcase(name, each) for each in patterns)
