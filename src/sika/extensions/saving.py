"""Writes into the operator's folders. Everything here blocks."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sika.config.editing import replace_file
from sika.errors import UnavailableError
from sika.workspace.files import DRAFT_PREFIX


def draft_beside(path: Path) -> Path:
    return path.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex}")


@contextmanager
def changing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnavailableError(
            f"Cannot change {path}: {error.strerror}. Sika has to be able to write in its folder."
        ) from error


def save(path: Path, content: bytes, new_mode: int) -> None:
    """All of it or nothing. A link stays a link, and a file keeps its permissions."""
    with changing(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = path.stat().st_mode & 0o777 if path.exists() else new_mode
        replace_file(path, content, draft=draft_beside(path), mode=mode)
