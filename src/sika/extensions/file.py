"""Reads and edits extensions_config.json, and writes into the operator's folders. All file access blocks."""

import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError

from sika.config.editing import replace_file
from sika.config.live import MAX_FILE_BYTES, FileWatch
from sika.documents import text
from sika.errors import (
    ConflictError,
    DiskFullError,
    KeyPath,
    SettingError,
    SetupError,
    TooLargeError,
    UnavailableError,
    means_disk_full,
)
from sika.storage.records import Json
from sika.workspace import scratch

logger = logging.getLogger(__name__)

FILE_NAMES = ("extensions_config.json", "mcp_config.json")

_SERVERS_KEYS = ("mcpServers", "mcp_servers")
_SECTIONS = (*_SERVERS_KEYS, "skills")
# Advice on a syntax error, by the text at which it is found.
_HINTS = {
    r"/[/*]|#": "JSON has no comments",
    r"[}\]]": "remove the comma before it, or give the missing value",
    "['\u2018\u2019\u201c\u201d]": 'use straight double quotes, "like this"',
    "```": "remove the ``` lines around the JSON",
    "\xa0": "this is a no-break space, as pasted from a web page; type an ordinary one",
    r"\\": "write a backslash as \\\\",
}


@dataclass(frozen=True)
class Document:
    """The parsed content of the file. The `with_` methods return the JSON of an edited copy."""

    tree: Json = field(default_factory=dict)
    disabled_skills: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Check the file's outline. Each server is checked later, so that one mistake stops no other."""
        tree = _parse_json(text.decode(content))
        if not isinstance(tree, dict):
            raise SettingError((), 'expected an object, such as {"mcpServers": {}}')
        for key in _SECTIONS:
            if not isinstance(tree.get(key) or {}, dict):
                raise SettingError((key,), 'expected entries by name, such as {"NAME": {...}}')
        if all(tree.get(key) for key in _SERVERS_KEYS):
            raise SettingError((_SERVERS_KEYS[1],), f"move its entries into {_SERVERS_KEYS[0]}")
        states = (tree.get("skills") or {}).items()
        return cls(tree, frozenset(name for name, state in states if not _is_skill_enabled(name, state)))

    @property
    def servers_key(self) -> str:
        return _SERVERS_KEYS[1] if self.tree.get(_SERVERS_KEYS[1]) else _SERVERS_KEYS[0]

    @property
    def servers(self) -> Json:
        return self.tree.get(self.servers_key) or {}

    @property
    def unused_keys(self) -> list[str]:
        return [key for key, value in self.tree.items() if value and key not in (*_SECTIONS, "$schema")]

    def with_servers(self, servers: Json) -> Json:
        return self.tree | {self.servers_key: servers}

    def with_skill(self, name: str, *, enabled: bool) -> Json:
        skills = self.tree.get("skills") or {}
        state = skills[name] if isinstance(skills.get(name), dict) else {}
        return self.tree | {"skills": skills | {name: state | {"enabled": enabled}}}


class ExtensionsFile:
    """Holds the last good `document`, from the first of `candidates` that exists."""

    def __init__(self, candidates: list[Path]) -> None:
        self.candidates = candidates
        self.path = candidates[0]
        self.document = Document()
        self.error: str | None = None
        self._content = b""
        self._watch = FileWatch(candidates)

    def reload(self) -> None:
        """Read the file if it may have changed. A mistake in it sets `error` and keeps `document`."""
        if not self._watch.may_have_changed():
            return
        try:
            self._load()
        except SetupError as error:
            if (problem := f"{self.path}: {error}") != self.error:
                logger.error("The extensions were not changed, and the last good ones stay. %s", problem)
            self.error = problem
        else:
            self.error = None

    def edit(self, change: Callable[[Document], Json]) -> None:
        self.reload()
        if self.error:
            raise ConflictError(f"Mend the file first, so that nothing in it is lost. {self.error}").coded(
                "extensions_file_invalid", problem=self.error
            )
        content = json.dumps(change(self.document), indent=2, ensure_ascii=False).encode() + b"\n"
        if len(content) > MAX_FILE_BYTES:
            raise TooLargeError(
                f"{self.path.name} would be larger than the limit of {MAX_FILE_BYTES} bytes."
            ).coded("extensions_file_too_large")
        write_atomically(self.path, content, new_mode=0o600)

    def _load(self) -> None:
        try:
            found = next((path for path in self.candidates if path.exists()), None)
            self.path = found or self.candidates[0]
            if found and found.stat().st_size > MAX_FILE_BYTES:
                raise SettingError((), f"it is larger than the limit of {MAX_FILE_BYTES} bytes")
            content = found.read_bytes() if found else b""
        except OSError as error:
            raise SettingError((), f"it cannot be read: {error.strerror}") from error
        if found and self.document.tree and not content:
            raise SettingError((), "it is empty, as if half saved; for no extensions, write {} in it")
        if content != self._content:
            self.document, self._content = Document.parse(content), content


def write_atomically(path: Path, content: bytes, new_mode: int) -> None:
    """Write all of `content` or nothing. A link stays a link, and a file keeps its permissions."""
    with explain_write_errors(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = path.stat().st_mode & 0o777 if path.exists() else new_mode
        with scratch.new_folder(path.parent) as folder:
            replace_file(path, content, draft=folder / "draft", mode=mode)


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if means_disk_full(error):
            raise DiskFullError from error
        raise UnavailableError(
            f"Cannot change {path}: {error.strerror}. Sika has to be able to write in its folder."
        ).coded("file_not_writable", path=str(path)) from error


def _parse_json(source: str) -> Any:
    """Parse strictly, and say where a mistake is and how to mend it."""
    source = "\n".join(text.lines(source))
    try:
        return _from_pairs(json.loads(source if source.strip() else "{}", object_pairs_hook=tuple), ())
    except json.JSONDecodeError as error:
        rest = source[error.pos :]
        otherwise = "put everything inside one pair of { }" if error.msg == "Extra data" else error.msg
        problem = next((hint for start, hint in _HINTS.items() if re.match(start, rest)), otherwise)
        raise SettingError((), f"line {error.lineno}, column {error.colno}: {problem}") from None
    except RecursionError:
        raise SettingError((), "it is nested too deep") from None
    except ValueError:
        raise SettingError((), "it holds a number with too many digits") from None


def _from_pairs(node: Any, key: KeyPath) -> Any:
    """Build objects from pairs, refusing a repeated key: a second pasted block would hide the first."""
    if isinstance(node, list):
        return [_from_pairs(item, (*key, index)) for index, item in enumerate(node)]
    if isinstance(node, tuple):
        merged: Json = {}
        for name, value in node:
            if name in merged:
                raise SettingError(key, f"the key {name!r} is there twice; merge the two")
            merged[name] = _from_pairs(value, (*key, _from_pairs(name, key)))
        return merged
    try:
        json.dumps(node, ensure_ascii=False, allow_nan=False).encode()  # What is read has to be written back.
    except ValueError:
        raise SettingError(key, "JSON cannot hold NaN, an endless number or half a character") from None
    return node


def _is_skill_enabled(name: str, state: Any) -> bool:
    enabled = state.get("enabled") if isinstance(state, dict) else state
    try:
        return enabled is None or TypeAdapter(bool).validate_python(enabled)
    except ValidationError:
        raise SettingError(("skills", name, "enabled"), "expected true or false") from None
