"""Turns the bytes of config.yaml into Settings, and a fault in them into file, line and key."""

import difflib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError

from sika.config.section import Plugin, Section
from sika.config.settings import Settings
from sika.errors import KeyPath, SettingError, SetupError, spell_key

MAX_VALUES = 20_000
MAX_DEPTH = 32

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")


class ConfigDocument:
    def __init__(self, path: Path | None, content: bytes) -> None:
        self._path = path
        self._values_read = 0
        try:
            self._tree = YAML().load(content)
        except MarkedYAMLError as error:
            raise SetupError(self._describe_syntax(error)) from error
        except Exception as error:
            raise SetupError(f"{path}: cannot be read as YAML in UTF-8: {error}") from error

    def settings(self, environment: Mapping[str, str]) -> Settings:
        if not isinstance(self._tree, dict | None):
            raise SettingError((), "expected settings written as `key: value`")
        try:
            settings = Settings.model_validate(self._resolve(self._tree or {}, (), environment))
        except ValidationError as error:
            first = error.errors()[0]
            problem = "expected `key: value` entries" if first["type"] == "model_type" else first["msg"]
            raise SettingError(first["loc"], problem.removeprefix("Value error, ")) from None
        _require_unique_names("models", [model.name for model in settings.models])
        _require_unique_names("tools", [tool.name for tool in settings.tools or []])
        return settings

    def locate(self, error: SettingError) -> str:
        """The error with its place. A list entry may be given by its name."""
        if self._path is None:
            return str(error)
        node, line = self._tree, 0
        for part in error.key:
            if isinstance(node, list) and isinstance(part, str):
                part = next((i for i, entry in enumerate(node) if str(entry.get("name")) == part), part)
            if (mark := (getattr(getattr(node, "lc", None), "data", None) or {}).get(part)) is None:
                break
            node, line = node[part], mark[0]
        return f"{self._path}, line {line + 1}: {error}"

    def _describe_syntax(self, error: MarkedYAMLError) -> str:
        # The parser's own text quotes the file, which may hold a key.
        problem = error.problem
        if isinstance(error, DuplicateKeyError):
            problem = problem.partition(" with value")[0]
        elif error.context and error.context_mark:
            problem += f" ({error.context}, from line {error.context_mark.line + 1})"
        if "'\\t'" in problem:
            problem = "YAML is indented with spaces, not tabs"
        return f"{self._path}, line {error.problem_mark.line + 1}: {problem}"

    def _resolve(self, node: Any, key: KeyPath, environment: Mapping[str, str]) -> Any:
        """Plain Python values, with each `$VAR` filled in."""
        self._values_read += 1
        if self._values_read > MAX_VALUES or len(key) > MAX_DEPTH:
            raise SettingError(
                key[:1], f"a config holds at most {MAX_VALUES} values, {MAX_DEPTH} levels deep"
            )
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


def unknown_keys(section: Section, key: KeyPath = ()) -> Iterator[str]:
    """Keys that mean nothing here. One that looks like a slip of the hand is an error instead."""
    fields = type(section).model_fields
    if not isinstance(section, Plugin):
        unset = [name for name in fields if name not in section.model_fields_set]
        for name in section.model_extra or {}:
            if meant := difflib.get_close_matches(name.lower(), unset, n=1, cutoff=0.82):
                raise SettingError((*key, name), f"unknown key; did you mean '{meant[0]}'?")
            yield spell_key((*key, name))
    for name in fields:
        if isinstance(child := getattr(section, name), Section):
            yield from unknown_keys(child, (*key, name))
        elif isinstance(child, dict):
            for entry_name, entry in child.items():
                if isinstance(entry, Section):
                    yield from unknown_keys(entry, (*key, name, entry_name))
