"""The config as plain values, while it is being rewritten. It remembers where each moved value came from."""

from dataclasses import dataclass, field
from typing import Any

from sika.errors import spell_key

Key = tuple[str | int, ...]
Origin = Key | str
"""A key of the file, or the name of an environment variable."""


def key_of(dotted: str) -> Key:
    return tuple(dotted.split("."))


@dataclass
class Draft:
    tree: dict[str, Any]
    origins: dict[Key, Origin] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def get(self, dotted: str) -> Any:
        node: Any = self.tree
        for part in dotted.split("."):
            node = node.get(part) if isinstance(node, dict) else None
        return node

    def offer(self, dotted: str, value: Any, origin: Origin) -> bool:
        """Set a key unless the file does so itself."""
        *sections, name = dotted.split(".")
        node = self.tree
        for section in sections:
            if node.get(section) is None:
                node[section] = {}
            if not isinstance(node := node[section], dict):
                return False
        if node.get(name) is not None:
            return False
        node[name], self.origins[key_of(dotted)] = value, origin
        return True

    def remove(self, dotted: str) -> None:
        """A section that this leaves empty goes too."""
        above, _, name = dotted.rpartition(".")
        section = self.get(above) if above else self.tree
        if isinstance(section, dict) and name in section:
            del section[name]
            if above and not section:
                self.remove(above)

    def leave_out(self, key: Key) -> None:
        self.unused.append(spell_key(key))

    def origin_of(self, key: Key) -> Origin:
        for length in range(len(key), 0, -1):
            if origin := self.origins.get(key[:length]):
                return origin if isinstance(origin, str) else (*origin, *key[length:])
        return key
