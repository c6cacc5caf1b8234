"""Edits of the `models:` list. Each is a `Change` for `edit_config`, once its other arguments are bound."""

import os
from collections.abc import Mapping
from typing import Any

from sika.config.defaults import models_from_keys
from sika.config.section import RawSettings
from sika.errors import ConflictError


def add(entry: Mapping[str, Any], tree: RawSettings) -> None:
    _entries(tree).append(dict(entry))


def update(name: str, changes: Mapping[str, Any], tree: RawSettings) -> None:
    """Sets keys in the model's entry. A value of None removes the key."""
    entries = _entries(tree)
    entry = entries[_index(entries, name)]
    for key, value in changes.items():
        if value is None:
            entry.pop(key, None)
        else:
            entry[key] = value


def put_first(name: str, tree: RawSettings) -> None:
    """Moves the model to the top of the list, which makes it the default."""
    entries = _entries(tree)
    entries.insert(0, entries.pop(_index(entries, name)))


def remove(name: str, tree: RawSettings) -> None:
    """Removes the model's entry. Refuses if an API key in the environment would bring it back."""
    entries = _entries(tree)
    del entries[_index(entries, name)]
    if not entries and any(entry["name"] == name for entry in _from_keys()):
        raise ConflictError(
            f"Model '{name}' is offered because its key is in the environment. Unset that."
        ).coded("model_from_environment")


def _entries(tree: RawSettings) -> list[RawSettings]:
    # A list takes the place of the models that keys in the environment give, so it begins with them.
    if not tree.get("models"):
        tree["models"] = _from_keys()
    entries: list[RawSettings] = tree["models"]
    return entries


def _from_keys() -> list[RawSettings]:
    references = {name: f"${name}" for name, value in os.environ.items() if value.strip()}
    return [model.model_dump(exclude_defaults=True) for model in models_from_keys(references)]


def _index(entries: list[RawSettings], name: str) -> int:
    for index, entry in enumerate(entries):
        if str(entry["name"]) == name:
            return index
    raise ConflictError(
        f"Model '{name}' is not listed by that name in config.yaml, so it cannot be changed."
    ).coded("model_not_listed")
