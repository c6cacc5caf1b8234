"""Imports the objects that langgraph.json names as `./file.py:name` or `module:name`."""

import dataclasses
import enum
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel


def import_entry(folder: Path, entry: str) -> Any:
    place, _, name = entry.replace("\\", "/").rpartition(":")
    if not (place and name):
        raise ValueError("expected a path such as ./agent.py:graph")
    module = (
        _import_file((folder / place).resolve()) if place.endswith(".py") else importlib.import_module(place)
    )
    return attrgetter(name)(module)


def _import_file(file: Path) -> ModuleType:
    """Imports a file, by its ordinary name if it has one, so that relative imports work and it loads once."""
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    top = file.parent
    while (top / "__init__.py").is_file():
        top = top.parent
    roots = [Path(entry).resolve() for entry in sys.path if entry]
    if str(top) not in sys.path:
        sys.path.append(str(top))
    for root in (*sorted((r for r in roots if r in file.parents), key=lambda r: -len(r.parts)), top):
        parts = file.relative_to(root).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        if all(map(str.isidentifier, parts)) and _origin(name) == file:
            return importlib.import_module(name)
    # Its name is another module's. Checkpoints name classes by their module, so this one never changes.
    name = re.sub(r"\W", "_", f"hosted_{file.parent.name}_{file.stem}")
    if name not in sys.modules or sys.modules[name].__file__ != str(file):
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec
        assert spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _origin(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError:
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def data_classes_in(folder: Path) -> Iterator[tuple[str, str]]:
    """Finds the project's own data classes. A checkpoint may have them where a schema says `Any`."""
    for module in [*sys.modules.values()]:
        file = Path(vars(module).get("__file__") or "/") if isinstance(module, ModuleType) else Path("/")
        if folder in file.parents and "site-packages" not in file.parts:
            for kind in [*vars(module).values()]:
                if isinstance(kind, type) and kind.__module__ == module.__name__ and _holds_data(kind):
                    yield kind.__module__, kind.__name__


def _holds_data(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or issubclass(kind, BaseModel | enum.Enum | tuple)
