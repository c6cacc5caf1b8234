"""Turns the bytes of config.yaml into Settings, and a fault in them into file, line and key."""

import difflib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sika.config import deerflow
from sika.config.deerflow import Draft
from sika.config.parsing import MAX_DEPTH, parse
from sika.config.section import Plugin, Section
from sika.config.settings import Settings
from sika.errors import KeyPath, SettingError, spell_key

_MAX_VALUES = 20_000

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
# DeerFlow has no keys here that we lack, so a near miss is a mistake whoever the file was written for.
_ALWAYS_STRICT = ("middleware", "server", "runs", "limits", "auth")


class ConfigDocument:
    """One parsed version of config.yaml. `settings` fills in `unused` and `notices`."""

    def __init__(self, path: Path | None, content: bytes) -> None:
        self._path = path
        self._values_read = 0
        self._tree = parse(path, content)
        self._draft = Draft({})
        self.unused: list[str] = []

    @property
    def notices(self) -> list[str]:
        """Warnings for the operator, about where Sika does less than the file asks for."""
        return self._draft.notices

    def settings(self, environment: Mapping[str, str]) -> Settings:
        """Fills in variables, translates DeerFlow's keys, and validates. Raises SettingError."""
        if not isinstance(self._tree, dict | None):
            raise SettingError((), "expected settings written as `key: value`")
        self._draft = deerflow.translate(self._resolve(self._tree or {}, (), environment), environment)
        try:
            settings = Settings.model_validate(self._draft.tree)
        except ValidationError as error:
            first = error.errors()[0]
            problem = "expected `key: value` entries" if first["type"] == "model_type" else first["msg"]
            raise SettingError(first["loc"], problem.removeprefix("Value error, ")) from None
        _require_unique_names("models", [model.name for model in settings.models])
        _require_unique_names("tools", [tool.name for tool in settings.tools or []])
        lenient = deerflow.is_deerflow_config(self._tree)
        self.unused = [*self._draft.unused, *_unknown_keys(settings, lenient=lenient)]
        return settings

    def locate(self, error: SettingError) -> str:
        """Returns the error's message with its file and line. Its key may give a list entry by name."""
        problem = error.problem
        key = self._draft.source_of(tuple(error.key))
        if isinstance(key, str):
            return f"The variable {key}: {problem}"
        if self._path is None:
            return str(error)
        node, line = self._tree, 0
        for part in key:
            if isinstance(node, list) and isinstance(part, str):
                part = next((i for i, entry in enumerate(node) if str(entry.get("name")) == part), part)
            if (mark := (getattr(getattr(node, "lc", None), "data", None) or {}).get(part)) is None:
                break
            node, line = node[part], mark[0]
        return f"{self._path}, line {line + 1}: {SettingError(key, problem)}"

    def _resolve(self, node: Any, key: KeyPath, environment: Mapping[str, str]) -> Any:
        """Converts a node to plain Python values, with each `$VAR` filled in."""
        self._values_read += 1
        if self._values_read > _MAX_VALUES or len(key) > MAX_DEPTH:
            problem = f"a config holds at most {_MAX_VALUES} values, {MAX_DEPTH} levels deep"
            raise SettingError(key[:1], problem)
        if isinstance(node, dict):
            return {str(name): self._resolve(item, (*key, name), environment) for name, item in node.items()}
        if isinstance(node, list):
            return [self._resolve(item, (*key, index), environment) for index, item in enumerate(node)]
        if isinstance(node, str) and (match := _VARIABLE.fullmatch(node)):
            variable = match[1] or match[2]
            if variable not in environment:
                raise SettingError(key, f"the variable {variable} is not set, in the environment or in .env")
            return environment[variable]
        # The parser subclasses these to remember how they were written.
        return next((kind(node) for kind in (bool, int, float, str) if isinstance(node, kind)), node)


def _require_unique_names(section: str, names: list[str]) -> None:
    for index, name in enumerate(names):
        if name in names[:index]:
            raise SettingError((section, index, "name"), f"'{name}' is used twice")


def _unknown_keys(section: Section, key: KeyPath = (), *, lenient: bool = False) -> Iterator[str]:
    """Yields the keys that Sika does not know. Raises for one that looks like a typo, unless `lenient`."""
    fields = type(section).model_fields
    if not isinstance(section, Plugin):
        unset = [name for name in fields if name not in section.model_fields_set]
        for name in section.model_extra or {}:
            meant = difflib.get_close_matches(name.lower(), unset, n=1, cutoff=0.82)
            if meant and not lenient:
                raise SettingError((*key, name), f"unknown key; did you mean '{meant[0]}'?")
            yield spell_key((*key, name)) + (f" (Sika has '{meant[0]}')" if meant else "")
    for name in fields:
        below = lenient and name not in _ALWAYS_STRICT
        if isinstance(child := getattr(section, name), Section):
            yield from _unknown_keys(child, (*key, name), lenient=below)
        elif isinstance(child, dict):
            for entry_name, entry in child.items():
                if isinstance(entry, Section):
                    yield from _unknown_keys(entry, (*key, name, entry_name), lenient=below)
