"""Reads a langgraph.json, and loads what it names."""

import dataclasses
import enum
import importlib
import importlib.util
import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from dotenv import dotenv_values
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import TTLConfig, ensure_embeddings
from langgraph_sdk import Auth
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from sika.compat.langgraph import state_classes
from sika.config.section import MIB, Count, Name, Section
from sika.documents import text
from sika.errors import SetupError, spell_key
from sika.hosting.graphs import Factory, HostedGraph, compiled
from sika.runtime.graphs import Graph
from sika.storage.store import Embeddings, SearchIndex

logger = logging.getLogger(__name__)

Types = set[tuple[str, ...]]

# These say how to build an image, and mean nothing to a running server.
_BUILD_KEYS = ("$schema", "base_image", "image_distro", "source", "dockerfile_lines", "keep_pkg_tools")

Minutes = Annotated[float, Field(gt=0, le=10**8)]


class GraphEntry(Section):
    path: Name
    description: str | None = None


class IndexEntry(Section):
    embed: Name
    dims: Count
    fields: list[str] = ["$"]


class StoreTtl(Section):
    default_ttl: Minutes | None = None
    refresh_on_read: bool = True
    sweep_interval_minutes: float | None = None  # An expired item is hidden at once, whenever it is swept.


class StoreEntry(Section):
    index: IndexEntry | None = None
    ttl: StoreTtl | None = None


class HttpEntry(Section):
    app: Name | None = None


class AuthEntry(Section):
    path: Name


def _with_path(entry: Any) -> Any:
    return {"path": entry} if isinstance(entry, str) else entry


class Manifest(Section):
    graphs: dict[Name, Annotated[GraphEntry, BeforeValidator(_with_path)]]
    dependencies: list[str] = []
    env: str | dict[str, str] = {}
    store: StoreEntry = StoreEntry()
    http: HttpEntry = HttpEntry()
    auth: AuthEntry | None = None


def read_manifest(path: Path) -> Manifest:
    try:
        if path.stat().st_size > MIB:
            raise SetupError(f"{path} is larger than the limit of {MIB} bytes.")
        return Manifest.model_validate(json.loads(text.decode(path.read_bytes())))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
    except json.JSONDecodeError as error:
        raise SetupError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg}.") from error
    except RecursionError:
        raise SetupError(f"{path} is nested too deeply.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise SetupError(f"{path}: {spell_key(first['loc']) or 'the file'}: {first['msg']}.") from None


def unused_keys(section: Section, key: tuple[str, ...] = ()) -> Iterator[str]:
    for name in section.model_extra or {}:
        if key or not (name in _BUILD_KEYS or name.startswith("pip_") or name.endswith("_version")):
            yield spell_key((*key, name))
    for name in type(section).model_fields:
        if isinstance(child := getattr(section, name), Section):
            yield from unused_keys(child, (*key, name))
    for name, entry in section.graphs.items() if isinstance(section, Manifest) else ():
        yield from unused_keys(entry, ("graphs", name))


class Project:
    """What a langgraph.json names. Loading blocks. A graph may fail by itself, but all else is fatal."""

    def __init__(self, path: Path, taken_names: Collection[str]) -> None:
        self._path, self._folder = path, path.resolve().parent
        self._types: Types = set()
        self._allow: Callable[[Types], None] | None = None
        manifest = read_manifest(path)
        self.unused_keys = list(unused_keys(manifest))
        if self.unused_keys:
            logger.warning("%s has keys that Sika does not use: %s", path, ", ".join(self.unused_keys))
        with self._blaming("env"):
            self._export(manifest.env)
        self._extend_path(manifest.dependencies)

        for name in manifest.graphs.keys() & taken_names:
            logger.warning("%s: graphs.%s is left out, since the built-in agent has that name.", path, name)
        self.graphs = {
            name: self._graph(name, entry)
            for name, entry in manifest.graphs.items()
            if name not in taken_names
        }
        self.auth: Auth | None = (
            self._object("auth.path", manifest.auth.path, _require_auth) if manifest.auth else None
        )
        self.app: Any = manifest.http.app and self._object("http.app", manifest.http.app, _require_app)
        self._index_entry = entry = manifest.store.index
        self._own_index = self._index(entry) if entry and entry.embed != "sika" else None
        ttl = manifest.store.ttl
        self.ttl = (
            TTLConfig(default_ttl=ttl.default_ttl, refresh_on_read=ttl.refresh_on_read) if ttl else None
        )
        self._types |= set(data_classes_in(self._folder))

    def share_types_with(self, allow: Callable[[Types], None]) -> None:
        """Tells `allow` the classes that the graphs keep in their state, now and as factories make more."""
        self._allow = allow
        allow(self._types)

    def _export(self, env: str | dict[str, str]) -> None:
        """Sets the project's environment variables. Those that are already set win."""
        values: Mapping[str, str | None] = {} if isinstance(env, str) else env
        if isinstance(env, str):
            try:
                values = dotenv_values(stream=io.StringIO(text.decode((self._folder / env).read_bytes())))
            except OSError as error:
                logger.warning("%s: env: cannot read %s: %s.", self._path, env, error.strerror)
        for name, value in values.items():
            if value is not None:
                os.environ.setdefault(name, value)

    def _extend_path(self, dependencies: list[str]) -> None:
        for local in (name for name in (".", *dependencies) if name.startswith(".")):
            folder = (self._folder / local).resolve()
            for root in (folder.parent if (folder / "__init__.py").is_file() else folder / "src", folder):
                if root.is_dir() and str(root) not in sys.path:
                    sys.path.append(str(root))

    def _graph(self, name: str, entry: GraphEntry) -> HostedGraph:
        description = entry.description or ""
        try:
            found = import_entry(self._folder, entry.path)
            if callable(found) and not isinstance(found, Pregel | StateGraph):
                return HostedGraph(Factory(name, found, self._note_types), description)
            self._note_types(graph := compiled(found))
        except (Exception, SystemExit) as error:
            problem = (
                f"the graph '{name}' ({entry.path}) could not be loaded: {type(error).__name__}: {error}"
            )
            logger.exception("%s: %s", self._path, problem)
            return HostedGraph(None, description, problem.replace(f"{self._folder}/", ""))
        return HostedGraph(graph, description)

    def _note_types(self, graph: Graph) -> None:
        inner = (each for _, each in graph.get_subgraphs(recurse=True) if isinstance(each, Pregel))
        found = state_classes(graph).union(*map(state_classes, inner))
        if not found <= self._types:
            self._types |= found
            if self._allow:
                self._allow(found)

    def index(self, sikas: Embeddings) -> SearchIndex | None:
        """Gives the store's semantic index. With `"embed": "sika"`, it uses Sika's own model."""
        entry = self._index_entry
        return self._own_index or (SearchIndex(sikas, entry.dims, entry.fields) if entry else None)

    def _index(self, entry: IndexEntry) -> SearchIndex:
        if ".py:" in entry.embed:
            return SearchIndex(
                self._object("store.index.embed", entry.embed, ensure_embeddings), entry.dims, entry.fields
            )
        with self._blaming("store.index.embed"):
            return SearchIndex(ensure_embeddings(entry.embed), entry.dims, entry.fields)

    def _object(self, key: str, entry: str, check: Callable[[Any], Any]) -> Any:
        with self._blaming(key):
            return check(import_entry(self._folder, entry))

    @contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise SetupError(
                f"{self._path}: {key} could not be loaded: {type(error).__name__}: {error}"
            ) from error


def _require_auth(found: Any) -> Auth:
    if not isinstance(found, Auth):
        raise TypeError("expected a langgraph_sdk.Auth")
    return found


def _require_app(found: Any) -> Any:
    if not (callable(found) and hasattr(found, "router")):
        raise TypeError("expected a Starlette or FastAPI application")
    return found


def import_entry(folder: Path, entry: str) -> Any:
    """Imports an object that is named as `./file.py:name` or `module:name`."""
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
