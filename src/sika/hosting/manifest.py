"""Reads langgraph.json."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from sika.config.section import MIB, Count, Name, Section
from sika.errors import SetupError, spell_key
from sika.workspace import text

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
