"""One server's entry under `mcpServers`, in the spellings of DeerFlow, Claude Desktop, Cursor and others."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AnyHttpUrl, BeforeValidator, ConfigDict, ValidationError

from sika.config.section import Seconds, Section
from sika.errors import KeyPath, SettingError
from sika.extensions.document import Document
from sika.extensions.mcp.masking import secrets_in
from sika.extensions.mcp.variables import expanded, values_used
from sika.storage.records import Json

_ALIASES = {"transport": "type", "serverUrl": "url", "disabled": "enabled"}
_WITH_VARIABLES = {"command", "args", "env", "cwd", "url", "headers"}

_Text = Annotated[str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, bool) else value)]


class Entry(Section):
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

    entry: Entry | None = None
    problem: str | None = None
    secrets: frozenset[str] = field(default=frozenset(), repr=False)


def is_known(key: str) -> bool:
    return key in Entry.model_fields or key in _ALIASES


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


def parse_entry(raw: Any, key: KeyPath) -> Entry:
    """Its variables are still as they were written."""
    if not isinstance(raw, dict):
        raise SettingError(key, "expected an object with a `command` or a `url`")
    try:
        entry = Entry.model_validate(respelled(raw))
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
