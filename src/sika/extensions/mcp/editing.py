"""The servers as the API shows them, and the changes that it may make."""

import re
from collections.abc import Sequence
from typing import Any

from sika.errors import InvalidInputError, KeyPath, NotFoundError, SettingError, spell_key
from sika.extensions.document import Document
from sika.extensions.mcp.entries import Entry, is_known, parse_entry, respelled
from sika.extensions.mcp.masking import masked, unmasked
from sika.storage.records import Json

_MAX_NAME = 64
_LAUNCH = {"type", "command", "args", "env", "cwd"}
# With one of these, an allowed command would start some other program.
_LOADER_VARIABLES = re.compile(r"PATH|(LD|DYLD)_.*|NODE_OPTIONS|BASH_ENV")


def shown_servers(document: Document) -> Json:
    return {name: masked(_in_full(raw)) for name, raw in document.servers.items()}


def replacing_servers(document: Document, given: dict[str, Json], allowed: Sequence[str]) -> Json:
    try:
        return document.with_servers(
            {name: _revised(name, entry, document.servers, allowed) for name, entry in given.items()}
        )
    except SettingError as error:
        field = spell_key(error.key)
        raise InvalidInputError(field, str(error).removeprefix(f"{field}: ")) from None


def switching_server(document: Document, name: str, *, enabled: bool) -> Json:
    if name not in document.servers:
        raise NotFoundError("MCP server", name)
    entry = {key: value for key, value in _as_object(document.servers[name]).items() if key != "disabled"}
    return document.with_servers(document.servers | {name: entry | {"enabled": enabled}})


def _as_object(raw: Any) -> Json:
    return raw if isinstance(raw, dict) else {}


def _in_full(raw: Any) -> Json:
    """Not validated, since an entry with a mistake has to be seen to be mended."""
    defaults = {name: field.default for name, field in Entry.model_fields.items()}
    return defaults | respelled(_as_object(raw))


def _revised(name: str, given: Json, servers: Json, allowed: Sequence[str]) -> Any:
    key, stored = ("mcp_servers", name), _in_full(servers.get(name))
    revised = unmasked(respelled(given), stored, masked(stored), key)
    revised |= {field: value for field, value in stored.items() if not is_known(field) and field not in given}
    if name in servers and _in_full(revised) == stored:
        return servers[name]
    if not name.strip() or len(name) > _MAX_NAME or not name.isprintable():
        raise SettingError(key, f"a name has 1 to {_MAX_NAME} printable characters")
    entry = parse_entry(revised, key)
    if entry.type == "stdio" and any(_in_full(revised)[field] != stored[field] for field in _LAUNCH):
        _check_launch(entry, _as_object(stored["env"]), key, allowed)
    return revised


def _check_launch(entry: Entry, stored_env: Json, key: KeyPath, allowed: Sequence[str]) -> None:
    if entry.command not in allowed:
        raise SettingError(
            (*key, "command"),
            f"{entry.command!r} is not in mcp.allowed_commands ({', '.join(allowed) or 'none'}). "
            "Add it there in config.yaml, or edit extensions_config.json",
        )
    for variable, value in entry.env.items():
        if _LOADER_VARIABLES.fullmatch(variable) and value != stored_env.get(variable):
            raise SettingError((*key, "env", variable), "this can be set only in extensions_config.json")
