"""`$VAR` in a server's entry, in the forms that MCP clients' files use.

Hides the secrets in a server's entry, and puts them back when the entry returns.

One server's entry under `mcpServers`, in the spellings of DeerFlow, Claude Desktop, Cursor and others.

The servers as the API shows them, and the changes that it may make.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AnyHttpUrl, BeforeValidator, ConfigDict, ValidationError

from sika.config.section import Seconds, Section
from sika.errors import InvalidInputError, KeyPath, NotFoundError, SettingError, spell_key
from sika.extensions.file import Document
from sika.storage.records import Json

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


MASK = "***"

_SHORTEST_SECRET = 6
_SECRET_WORD = r"(?:key|token|secret|password|passwd|authorization|credentials?)"
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORD}|^env|^headers?|^--header)$", re.IGNORECASE)
_SECRET_PART = re.compile(
    rf"""( :// (?=[^/\s]{{1,999}}@) ) ( [^/\s]+ (?=@) )
       | ( [?&] [\w.-]+ = ) ( [^&\#\s]+ )
       | ( {_SECRET_WORD} "? [=:] \s* ) ( \S.* )""",
    re.IGNORECASE | re.VERBOSE,
)


def masked(value: Any) -> Any:
    """A reference to a variable gives nothing away, so it stays."""
    return _replacing(value, lambda secret: secret if _is_reference(secret) else MASK)


def secrets_in(value: Any) -> set[str]:
    found: set[str] = set()

    def note(secret: Any) -> Any:
        # A server may quote the token alone, without its `Bearer`.
        found.update((str(secret), str(secret).rpartition(" ")[2]))
        return secret

    _replacing(value, note)
    return found


def redacted(message: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, MASK)
    return message


def unmasked(given: Any, stored: Any, shown: Any, key: KeyPath) -> Any:
    """`given`, with the `stored` value wherever it repeats the mask that was `shown`."""
    if given == shown:
        return stored
    if isinstance(given, dict):
        stored, shown = (stored, shown) if isinstance(stored, dict) else ({}, {})
        return {
            name: unmasked(item, stored.get(name), shown.get(name), (*key, name))
            for name, item in given.items()
        }
    if isinstance(given, list):
        stored, shown = (stored, shown) if isinstance(stored, list) else ([], [])
        # An argument may have moved, so it is known by its form, and a bare mask by the option before it.
        known = list(zip(_identities(shown), stored, strict=True))
        restored = []
        for index, (identity, item) in enumerate(zip(_identities(given), given, strict=True)):
            match = next((pair for pair in known if pair[0] == identity), None)
            if match:
                known.remove(match)
            restored.append(match[1] if match else unmasked(item, None, None, (*key, index)))
        return restored
    if isinstance(given, str) and MASK in given:
        raise SettingError(key, f"no stored secret fits this {MASK}; give the value in full")
    return given


def _identities(items: list[Any]) -> list[tuple[Any, Any]]:
    return [
        (before if item == MASK else None, item) for before, item in zip([None, *items], items, strict=False)
    ]


def _replacing(value: Any, hide: Callable[[Any], Any], is_secret: bool = False) -> Any:
    if isinstance(value, dict):
        return {
            name: _replacing(item, hide, is_secret or bool(_SECRET_NAME.search(name)))
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [
            _replacing(item, hide, is_secret or _is_secret_option(before))
            for before, item in zip([None, *value], value, strict=False)
        ]
    if value is None or value == "":
        return value
    if is_secret:
        return hide(value)

    def hide_part(found: re.Match[str]) -> str:
        start, secret = filter(None, found.groups())
        return f"{start}{hide(secret)}"

    return _SECRET_PART.sub(hide_part, value) if isinstance(value, str) else value


def _is_secret_option(argument: Any) -> bool:
    return isinstance(argument, str) and argument.startswith("-") and bool(_SECRET_NAME.search(argument))


def _is_reference(value: Any) -> bool:
    found = isinstance(value, str) and REFERENCE.fullmatch(value.removeprefix("Bearer "))
    return bool(found and not found["default"])


_ALIASES = {"transport": "type", "serverUrl": "url", "disabled": "enabled"}
_WITH_VARIABLES = {"command", "args", "env", "cwd", "url", "headers"}

_Text = Annotated[str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, bool) else value)]


class ServerConfig(Section):
    model_config = ConfigDict(extra="ignore")

    enabled: bool = True
    type: Literal["stdio", "sse", "http"]
    command: str | None = None
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, _Text] = {}
    description: str = ""
    tool_name_prefix: bool = True
    session_init_timeout: Seconds | None = None
    tool_call_timeout: Seconds | None = None


@dataclass(frozen=True)
class Wanted:
    """What the file asks for: a server to connect to, or a `problem`, or neither if it is disabled."""

    entry: ServerConfig | None = None
    problem: str | None = None
    secrets: frozenset[str] = field(default=frozenset(), repr=False)


def is_known(key: str) -> bool:
    return key in ServerConfig.model_fields or key in _ALIASES


def unused_keys(raw: Any) -> list[str]:
    return [key for key, value in raw.items() if value and not is_known(key)] if isinstance(raw, dict) else []


def respelled(raw: Json) -> Json:
    """In our own spelling, with no empty values, and with the type worked out if it is not given."""
    given = {key: value for key, value in raw.items() if not is_known(key) or value not in (None, "", [], {})}
    ours = {key: value for key, value in given.items() if key not in _ALIASES}
    for alias in _ALIASES.keys() & given:
        value = given[alias] in (False, "false") if alias == "disabled" else given[alias]
        ours.setdefault(_ALIASES[alias], value)
    if "type" in ours:
        kind = re.sub(r"^streamable[-_]?", "", str(ours["type"]).lower())
    elif "command" in ours or "url" not in ours:
        kind = "stdio"
    else:
        kind = "sse" if re.search(r"/sse/?(\?|$)", str(ours["url"])) else "http"
    return ours | {"type": kind}


def parse_entry(raw: Any, key: KeyPath) -> ServerConfig:
    """Its variables are still as they were written."""
    if not isinstance(raw, dict):
        raise SettingError(key, "expected an object with a `command` or a `url`")
    try:
        entry = ServerConfig.model_validate(respelled(raw))
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingError((*key, *first["loc"]), first["msg"]) from None
    if entry.type == "stdio" and not entry.command:
        raise SettingError(key, "give a `command`, or a `url` with the type `http` or `sse`")
    if entry.type != "stdio" and not entry.url:
        raise SettingError((*key, "url"), f"a server of the type `{entry.type}` needs one")
    if entry.url and "$" not in entry.url:
        _check_url(entry.url, key)
    return entry


def wanted_servers(document: Document, path: Path, environment: Mapping[str, str]) -> dict[str, Wanted]:
    environment = {
        "userHome": environment.get("HOME", ""),
        "workspaceFolder": str(path.parent),
        **environment,
    }
    wanted = {}
    for name, raw in document.servers.items():
        try:
            wanted[name] = _wanted(raw, (document.servers_key, name), path.parent, environment)
        except SettingError as error:
            wanted[name] = Wanted(problem=f"{path}: {error}")
    return wanted


def _wanted(raw: Any, key: KeyPath, folder: Path, environment: Mapping[str, str]) -> Wanted:
    if isinstance(raw, dict) and respelled(raw).get("enabled") is False:
        return Wanted()
    if not (entry := parse_entry(raw, key)).enabled:
        return Wanted()
    written = entry.model_dump(include=_WITH_VARIABLES)
    filled = expanded(written, key, environment)
    if filled["url"]:
        _check_url(filled["url"], key)
    filled["cwd"] = str(folder / (filled["cwd"] or ""))
    filled["headers"] = {name: value.strip() for name, value in filled["headers"].items()}
    hidden = secrets_in(filled) | values_used([written["url"], written["headers"]], environment)
    # A new description is no reason to end anybody's connection.
    return Wanted(entry.model_copy(update=filled | {"description": ""}), secrets=frozenset(hidden))


def _check_url(url: str, key: KeyPath) -> None:
    try:
        AnyHttpUrl(url)
    except ValidationError:
        raise SettingError(
            (*key, "url"), "expected an address that starts with http:// or https://"
        ) from None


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
    defaults = {name: field.default for name, field in ServerConfig.model_fields.items()}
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


def _check_launch(entry: ServerConfig, stored_env: Json, key: KeyPath, allowed: Sequence[str]) -> None:
    if entry.command not in allowed:
        raise SettingError(
            (*key, "command"),
            f"{entry.command!r} is not in mcp.allowed_commands ({', '.join(allowed) or 'none'}). "
            "Add it there in config.yaml, or edit extensions_config.json",
        )
    for variable, value in entry.env.items():
        if _LOADER_VARIABLES.fullmatch(variable) and value != stored_env.get(variable):
            raise SettingError((*key, "env", variable), "this can be set only in extensions_config.json")
