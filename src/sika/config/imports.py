"""Objects that the config names as `module:attribute`."""

import importlib
import pkgutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sika.errors import KeyPath, SettingError, install_command, spell_key

EXTRAS = {
    "langchain_anthropic": "anthropic",
    "langchain_google_genai": "google",
    "langchain_ollama": "ollama",
}
# Clearing the import caches can fail while another OS thread clears or fills them.
_IMPORTING = threading.RLock()


def import_object(path: str, key: KeyPath) -> Any:
    """Imports `module:attribute`. A failure is reported as a fault of the setting at `key`."""
    with as_setting_error(key, f"cannot import '{path}'"):
        try:
            with _IMPORTING:
                importlib.invalidate_caches()
                return pkgutil.resolve_name(path)
        except ModuleNotFoundError as error:
            if extra := EXTRAS.get(error.name or ""):
                raise SettingError(key, f"'{path}' needs an extra. Run: {install_command(extra)}") from error
            raise


@contextmanager
def unloading_on_failure(folder: Path) -> Iterator[None]:
    """Unloads the operator's modules that a failed config brought in, so that a fix is read afresh."""
    before = set(sys.modules)
    try:
        yield
    except BaseException:
        for name in set(sys.modules) - before:
            top = name.partition(".")[0]
            if (folder / top).is_dir() or (folder / f"{top}.py").is_file():
                del sys.modules[name]
        raise


@contextmanager
def as_setting_error(key: KeyPath, what: str) -> Iterator[None]:
    """Reports a failure in the operator's own code or arguments as a fault of the setting at `key`."""
    try:
        yield
    except SettingError:
        raise
    except (Exception, SystemExit) as error:
        raise SettingError(key, f"{what}: {_describe(error)}") from error


def _describe(error: BaseException) -> str:
    if isinstance(error, ValidationError):
        # Its own text quotes the input, which may hold a key.
        return "; ".join(f"{spell_key(item['loc'])} {item['msg']}".strip() for item in error.errors())
    return f"{type(error).__name__}: {error}"
