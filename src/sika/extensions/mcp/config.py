"""Parses the entries under `mcpServers`, and shows and edits them for the API with their secrets masked.

An entry may use `$VAR`, and the spellings of DeerFlow, Claude Desktop, Cursor and others.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AnyHttpUrl, BeforeValidator, ConfigDict, Field, ValidationError

from sika.config.section import Name, Seconds, Section
from sika.errors import InvalidInputError, KeyPath, NotFoundError, SettingError, spell_key
from sika.extensions.file import Document
from sika.storage.records import Json

_MAX_NAME = 64
_ALIASES = {"transport": "type", "serverUrl": "url", "disabled": "enabled"}
_KEYS_WITH_VARIABLES = {"command", "args", "env", "cwd", "url", "headers", "oauth_client"}
_LAUNCH_KEYS = {"type", "command", "args", "env", "cwd"}
# With one of these, an allowed command would start some other program.
_LOADER_VARIABLES = re.compile(r"PATH|(LD|DYLD)_.*|NODE_OPTIONS|BASH_ENV")
# A variable, in the forms that MCP clients' files use. With no braces it is the whole value, or capitals
# that begin a word, so `pa$word` stays as it is.
_VARIABLE = re.compile(
    r"""\$\{ (?:env:)? (?P<braced>[A-Za-z_]\w*) (?: :- (?P<default>[^}]*) )? \}
      | ^\$ (?P<whole>[A-Za-z_]\w*) $
      | (?<![^\s=]) \$ (?P<word>[A-Z_][A-Z0-9_]*) \b""",
    re.VERBOSE,
)

_MASK = "***"
_SHORTEST_SECRET = 6
_SECRET_WORD = r"(?:key|token|secret|password|passwd|authorization|credentials?)"
_SECRET_NAME = re.compile(rf"(?:{_SECRET_WORD}|^env|^headers?|^--header)$", re.IGNORECASE)
_SECRET_PART = re.compile(
    rf"""( :// (?=[^/\s]{{1,999}}@) ) ( [^/\s]+ (?=@) )
       | ( [?&] [\w.-]+ = ) ( [^&\#\s]+ )
       | ( {_SECRET_WORD} "? [=:] \s* ) ( \S.* )""",
    re.IGNORECASE | re.VERBOSE,
)
_FLAG = re.compile(r"--?[A-Za-z][\w-]*")
_ADDRESS_NAME = re.compile(
    r"HOST|UR[LI]|ENDPOINT|ADDR|SERVER|DOMAIN|PROXY|REGISTRY|INDEX|(^|_)(BASE|PORT|SITE)($|_)", re.IGNORECASE
)

_Text = Annotated[str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, bool) else value)]
_HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]
_Scope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]

UserAuth = Literal["oauth", "headers"]


class OAuthClient(Section):
    """Sika's registration with an authorization server that does not let clients register themselves."""

    model_config = ConfigDict(extra="forbid")

    issuer: Name
    client_id: Name
    client_secret: str | None = Field(default=None, repr=False)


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
    user_auth: UserAuth | None = None  # how each user gives credentials of their own
    user_headers: list[_HeaderName] = []
    oauth_scopes: list[_Scope] = []
    oauth_client: OAuthClient | None = None
    description: str = ""
    tool_name_prefix: bool = True
    session_init_timeout: Seconds | None = None
    tool_call_timeout: Seconds | None = None


@dataclass(frozen=True)
class ResolvedServer:
    """An entry with its variables expanded: a `server_config`, or a `problem`, or neither if disabled."""

    server_config: ServerConfig | None = None
    problem: str | None = None
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    is_personal: bool = False  # whether it lacks the credentials that each user adds
    # A new description is no reason to end anybody's connection.
    description: str = field(default="", compare=False)


def resolve_servers(
    document: Document, path: Path, environment: Mapping[str, str]
) -> dict[str, ResolvedServer]:
    """Resolve each server in the file at `path`. A mistake in one entry does not affect the others."""
    predefined = {"userHome": environment.get("HOME", ""), "workspaceFolder": str(path.parent)}
    variables = {**predefined, **environment}
    servers = {}
    for name, raw in document.servers.items():
        try:
            servers[name] = _resolve(raw, (document.servers_key, name), path.parent, variables)
        except SettingError as error:
            servers[name] = ResolvedServer(problem=f"{path}: {error}")
    return servers


def parse_server_config(raw: Any, key: KeyPath) -> ServerConfig:
    """Validate one entry, leaving its variables unexpanded."""
    if not isinstance(raw, dict):
        raise SettingError(key, "expected an object with a `command` or a `url`")
    try:
        server_config = ServerConfig.model_validate(_normalize(raw))
    except ValidationError as error:
        first = error.errors()[0]
        mistake = SettingError((*key, *first["loc"]), first["msg"])
        raise mistake.coded("mcp_value_invalid", key=spell_key(first["loc"])) from None
    if server_config.type == "stdio" and not server_config.command:
        raise SettingError(key, "give a `command`, or a `url` with the type `http` or `sse`").coded(
            "mcp_entry_incomplete"
        )
    if server_config.type != "stdio" and not server_config.url:
        raise SettingError((*key, "url"), f"a server of the type `{server_config.type}` needs one").coded(
            "mcp_entry_incomplete"
        )
    if server_config.url and "$" not in server_config.url:
        _check_url(server_config.url, key)
    _check_user_auth(server_config, key)
    return server_config


def with_headers(resolved: ResolvedServer, own: Mapping[str, str]) -> ResolvedServer:
    """Return an entry with a user's own headers, which replace the entry's of the same name."""
    assert resolved.server_config
    replaced = {name.lower() for name in own}
    shared = {k: v for k, v in resolved.server_config.headers.items() if k.lower() not in replaced}
    return replace(
        resolved,
        server_config=resolved.server_config.model_copy(update={"headers": {**shared, **own}}),
        secrets=resolved.secrets | _find_secrets({"headers": dict(own)}),
    )


def same_recipients(before: Document, after: Document, renamed: Mapping[str, str]) -> dict[str, str]:
    """Return the servers that users' credentials are still for after an edit: new names by old ones."""

    def recipient(raw: Any) -> tuple[Any, ...]:
        return (entry := _with_defaults(raw))["url"], entry["user_auth"], entry["user_headers"]

    names = {name: renamed.get(name, name) for name in before.servers}
    return {
        old: new
        for old, new in names.items()
        if new in after.servers and recipient(before.servers[old]) == recipient(after.servers[new])
    }


def unused_keys(raw: Any) -> list[str]:
    """Return the keys of an entry that have a value, and that Sika ignores."""
    return [key for key, value in _as_object(raw).items() if value and not _is_known_key(key)]


def masked_servers(document: Document) -> Json:
    """Return every entry as the API shows it: with defaults filled in and secrets masked."""
    return {name: _mask(_with_defaults(raw)) for name, raw in document.servers.items()}


def replace_servers(
    document: Document, given: dict[str, Json], renamed: Mapping[str, str], allowed: Sequence[str]
) -> Json:
    """Return the file's JSON with exactly the `given` servers.

    `renamed` maps stored names to new ones, and `allowed` lists the permitted commands.
    """
    servers = {renamed.get(name, name): raw for name, raw in document.servers.items()}
    if len(servers) < len(document.servers):
        raise InvalidInputError("renamed", "two servers would have the same name")
    try:
        for name in given.keys() - document.servers.keys():
            _check_name(name)
        return document.with_servers(
            {name: _merge_entry(name, raw, servers, allowed) for name, raw in given.items()}
        )
    except SettingError as error:
        refusal = InvalidInputError(spell_key(error.key), error.problem)
        raise refusal.coded(error.code, **error.params) from None


def set_server_enabled(document: Document, name: str, *, enabled: bool) -> Json:
    """Return the file's JSON with one server enabled or disabled."""
    if name not in document.servers:
        raise NotFoundError("MCP server", name)
    raw = {key: value for key, value in _as_object(document.servers[name]).items() if key != "disabled"}
    return document.with_servers(document.servers | {name: raw | {"enabled": enabled}})


def redact(message: str, secrets: Iterable[str]) -> str:
    """Mask the `secrets` in a message, except those short enough to occur by chance."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            message = message.replace(secret, _MASK)
    return message


def _resolve(raw: Any, key: KeyPath, folder: Path, environment: Mapping[str, str]) -> ResolvedServer:
    if isinstance(raw, dict) and _normalize(raw).get("enabled") is False:
        return ResolvedServer()
    if not (server_config := parse_server_config(raw, key)).enabled:
        return ResolvedServer()
    written = server_config.model_dump(include=_KEYS_WITH_VARIABLES)
    filled = _expand_variables(written, key, environment)
    if filled["url"]:
        _check_url(filled["url"], key)
    filled["cwd"] = str(folder / (filled["cwd"] or ""))
    filled["headers"] = {name: value.strip() for name, value in filled["headers"].items()}
    secrets = _find_secrets(filled) | _variable_values([written["url"], written["headers"]], environment)
    if client := filled["oauth_client"]:
        _check_url(client["issuer"], (*key, "oauth_client"), "issuer")
        filled["oauth_client"] = OAuthClient.model_construct(**client)
    return ResolvedServer(
        server_config.model_copy(update=filled | {"description": ""}),
        secrets=frozenset(secrets),
        is_personal=server_config.user_auth is not None,
        description=server_config.description,
    )


def _is_known_key(key: str) -> bool:
    return key in ServerConfig.model_fields or key in _ALIASES


def _normalize(raw: Json) -> Json:
    """Replace aliases with Sika's keys, drop empty values, and infer the type if it is not given."""
    given = {
        key: value for key, value in raw.items() if not _is_known_key(key) or value not in (None, "", [], {})
    }
    normal = {key: value for key, value in given.items() if key not in _ALIASES}
    for alias in _ALIASES.keys() & given:
        value = given[alias] in (False, "false") if alias == "disabled" else given[alias]
        normal.setdefault(_ALIASES[alias], value)
    if "type" in normal:
        kind = re.sub(r"^streamable[-_]?", "", str(normal["type"]).lower())
    elif "command" in normal or "url" not in normal:
        kind = "stdio"
    else:
        kind = "sse" if re.search(r"/sse/?(\?|$)", str(normal["url"])) else "http"
    return normal | {"type": kind}


def _check_user_auth(server_config: ServerConfig, key: KeyPath) -> None:
    kind, client = server_config.user_auth, server_config.oauth_client
    if kind and server_config.type == "stdio":
        problem = "only a server with a `url` can take users' own credentials"
        raise SettingError((*key, "user_auth"), problem).coded("mcp_value_invalid", key="user_auth")
    names = [name.lower() for name in server_config.user_headers]
    if (kind == "headers") != bool(names) or len({*names}) < len(names):
        problem = "name each header once, and only with `user_auth: headers`, which needs at least one"
        raise SettingError((*key, "user_headers"), problem).coded("mcp_value_invalid", key="user_headers")
    # Or a server that was meant to be each user's own would be open to all, with the entry's headers.
    if kind != "oauth" and (client or server_config.oauth_scopes):
        problem = "`oauth_client` and `oauth_scopes` need this to be `oauth`"
        raise SettingError((*key, "user_auth"), problem).coded("mcp_value_invalid", key="user_auth")
    if client and "$" not in client.issuer:
        _check_url(client.issuer, (*key, "oauth_client"), "issuer")


def _check_url(url: str, key: KeyPath, name: str = "url") -> None:
    try:
        AnyHttpUrl(url)
    except ValidationError:
        problem = "expected an address that starts with http:// or https://"
        raise SettingError((*key, name), problem).coded("url_parsing") from None


def _expand_variables(value: Any, key: KeyPath, environment: Mapping[str, str]) -> Any:
    def look_up(found: re.Match[str]) -> str:
        name = found["braced"] or found["whole"] or found["word"]
        if found["default"] is not None:
            return environment.get(name) or found["default"]
        if name not in environment:
            raise SettingError(key, f"the variable {name} is not set, in the environment or in .env")
        return environment[name]

    if isinstance(value, dict):
        return {name: _expand_variables(item, (*key, name), environment) for name, item in value.items()}
    if isinstance(value, list):
        return [_expand_variables(item, (*key, index), environment) for index, item in enumerate(value)]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _variable_values(value: Any, environment: Mapping[str, str]) -> set[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return {found for item in items for found in _variable_values(item, environment)}
    references = _VARIABLE.finditer(value) if isinstance(value, str) else ()
    return {environment.get(found["braced"] or found["whole"] or found["word"], "") for found in references}


def _as_object(raw: Any) -> Json:
    return raw if isinstance(raw, dict) else {}


def _with_defaults(raw: Any) -> Json:
    """Normalize an entry and add the defaults, without validating: a mistake must be seen to be mended."""
    defaults = {name: info.default for name, info in ServerConfig.model_fields.items()}
    return defaults | _normalize(_as_object(raw))


def _merge_entry(name: str, given: Json, servers: Json, allowed: Sequence[str]) -> Any:
    """Check an entry from the API, and restore its masked secrets and unknown keys from the stored one.

    A secret was given for one recipient, so none is restored for another.
    """
    key, stored = ("mcp_servers", name), _with_defaults(servers.get(name))
    merged = _unmask(_normalize(given), stored, _mask(stored), key)
    unknown = {k: value for k, value in stored.items() if not _is_known_key(k) and k not in given}
    if _recipient(_with_defaults(merged)) != _recipient(stored):
        merged = _unmask(_normalize(given), None, None, key)
        unknown = {k: value for k, value in unknown.items() if not _find_secrets({k: value})}
    merged |= unknown
    if name in servers and _with_defaults(merged) == stored:
        return servers[name]
    server_config = parse_server_config(merged, key)
    if server_config.type == "stdio" and any(_with_defaults(merged)[k] != stored[k] for k in _LAUNCH_KEYS):
        _check_launch(server_config, _as_object(stored["env"]), key, allowed)
    return merged


def _recipient(entry: Json) -> tuple[Any, ...]:
    """Return what decides who gets an entry's secrets: its URLs, or its program and where that is pointed.

    With a command such as `npx`, the arguments name the program. Only a flag with no value is harmless.
    """
    arguments = _mask(entry["args"] if isinstance(entry["args"], list) else [entry["args"]])
    addresses = {
        name: value
        for name, value in _as_object(entry["env"]).items()
        if "://" in str(value) or (_ADDRESS_NAME.search(name) and not _SECRET_NAME.search(name))
    }
    values = [argument for argument in arguments if not _FLAG.fullmatch(str(argument))]
    issuer = _as_object(entry["oauth_client"]).get("issuer")
    return entry["url"], issuer, entry["command"], entry["cwd"], values, addresses


def _check_name(name: str) -> None:
    if not name.strip() or len(name) > _MAX_NAME or not name.isprintable():
        mistake = SettingError(("mcp_servers", name), f"a name has 1 to {_MAX_NAME} printable characters")
        raise mistake.coded("mcp_name_invalid", limit=_MAX_NAME)


def _check_launch(
    server_config: ServerConfig, stored_env: Json, key: KeyPath, allowed: Sequence[str]
) -> None:
    if server_config.command not in allowed:
        raise SettingError(
            (*key, "command"),
            f"{server_config.command!r} is not in mcp.allowed_commands ({', '.join(allowed) or 'none'}). "
            "Add it there in config.yaml, or edit extensions_config.json",
        ).coded("mcp_command_not_allowed" if allowed else "mcp_commands_off", allowed=", ".join(allowed))
    for variable, value in server_config.env.items():
        if _LOADER_VARIABLES.fullmatch(variable) and value != stored_env.get(variable):
            raise SettingError(
                (*key, "env", variable), "this can be set only in extensions_config.json"
            ).coded("mcp_variable_not_allowed", name=variable)


def _mask(value: Any) -> Any:
    """Replace each secret with the mask. A variable gives nothing away, so it stays."""
    return _map_secrets(value, lambda secret: secret if _is_variable(secret) else _MASK)


def _unmask(given: Any, stored: Any, shown: Any, key: KeyPath) -> Any:
    """Return `given`, with the `stored` value wherever it repeats the mask that was `shown`."""
    if given == shown:
        return stored
    if isinstance(given, dict):
        stored, shown = (stored, shown) if isinstance(stored, dict) else ({}, {})
        return {
            name: _unmask(item, stored.get(name), shown.get(name), (*key, name))
            for name, item in given.items()
        }
    if isinstance(given, list):
        stored, shown = (stored, shown) if isinstance(stored, list) else ([], [])
        # An argument may have moved, so it is known by its form, and a bare mask by the option before it.
        known = list(zip(_match_keys(shown), stored, strict=True))
        restored = []
        for index, (match_key, item) in enumerate(zip(_match_keys(given), given, strict=True)):
            match = next((pair for pair in known if pair[0] == match_key), None)
            if match:
                known.remove(match)
            restored.append(match[1] if match else _unmask(item, None, None, (*key, index)))
        return restored
    if isinstance(given, str) and _MASK in given:
        raise SettingError(key, f"no stored secret fits this {_MASK}; give the value in full").coded(
            "mcp_secret_needed", key=spell_key(key[2:])
        )
    return given


def _match_keys(items: list[Any]) -> list[tuple[Any, Any]]:
    """Return what identifies each argument: its text, and for a bare mask the option before it."""
    return [
        (before if item == _MASK else None, item) for before, item in zip([None, *items], items, strict=False)
    ]


def _find_secrets(value: Any) -> set[str]:
    found: set[str] = set()

    def collect(secret: Any) -> Any:
        # A server may quote the token alone, without its `Bearer`.
        found.update((str(secret), str(secret).rpartition(" ")[2]))
        return secret

    _map_secrets(value, collect)
    return found


def _map_secrets(value: Any, hide: Callable[[Any], Any], is_secret: bool = False) -> Any:
    """Copy `value`, passing whatever looks like a secret through `hide`."""
    if isinstance(value, dict):
        return {
            name: _map_secrets(item, hide, is_secret or bool(_SECRET_NAME.search(name)))
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [
            _map_secrets(item, hide, is_secret or _is_secret_option(before))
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


def _is_variable(value: Any) -> bool:
    found = isinstance(value, str) and _VARIABLE.fullmatch(value.removeprefix("Bearer "))
    return bool(found and not found["default"])
