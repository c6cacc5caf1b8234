"""`$VAR` in a server's entry, in the forms that MCP clients' files use."""

import re
from collections.abc import Mapping
from typing import Any

from sika.errors import KeyPath, SettingError

# With no braces it is the whole value, or capitals that begin a word. So `pa$word` stays as it is.
REFERENCE = re.compile(
    r"""\$\{ (?:env:)? (?P<braced>[A-Za-z_]\w*) (?: :- (?P<default>[^}]*) )? \}
      | ^\$ (?P<whole>[A-Za-z_]\w*) $
      | (?<![^\s=]) \$ (?P<word>[A-Z_][A-Z0-9_]*) \b""",
    re.VERBOSE,
)


def expanded(value: Any, key: KeyPath, environment: Mapping[str, str]) -> Any:
    def look_up(found: re.Match[str]) -> str:
        name = found["braced"] or found["whole"] or found["word"]
        if found["default"] is not None:
            return environment.get(name) or found["default"]
        if name not in environment:
            raise SettingError(key, f"the variable {name} is not set, in the environment or in .env")
        return environment[name]

    if isinstance(value, dict):
        return {name: expanded(item, (*key, name), environment) for name, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, (*key, index), environment) for index, item in enumerate(value)]
    return REFERENCE.sub(look_up, value) if isinstance(value, str) else value


def values_used(value: Any, environment: Mapping[str, str]) -> set[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {found for item in items for found in values_used(item, environment)}
    references = REFERENCE.finditer(value) if isinstance(value, str) else ()
    return {environment.get(found["braced"] or found["whole"] or found["word"], "") for found in references}
