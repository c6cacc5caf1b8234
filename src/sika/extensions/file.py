"""Keeps the last good extensions_config.json, and changes it. Every method blocks."""

import json
import logging
from collections.abc import Callable
from pathlib import Path

from sika.config.live import MAX_FILE_BYTES
from sika.config.watch import FileWatch
from sika.errors import ConflictError, SettingError, SetupError, TooLargeError
from sika.extensions.document import Document
from sika.extensions.saving import save
from sika.storage.records import Json

logger = logging.getLogger(__name__)

_NAMES = ("extensions_config.json", "mcp_config.json")


def candidates_in(folder: Path, chosen: str | None) -> list[Path]:
    return [folder / name for name in ([chosen] if chosen else _NAMES)]


class ExtensionsFile:
    def __init__(self, candidates: list[Path]) -> None:
        """The first that exists is the file."""
        self.candidates = candidates
        self.path = candidates[0]
        self.document = Document()
        self.error: str | None = None
        self._content = b""
        self._watch = FileWatch(candidates)

    def reload(self) -> None:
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
            raise ConflictError(f"Mend the file first, so that nothing in it is lost. {self.error}")
        content = json.dumps(change(self.document), indent=2, ensure_ascii=False).encode() + b"\n"
        if len(content) > MAX_FILE_BYTES:
            raise TooLargeError(f"{self.path.name} would be larger than the limit of {MAX_FILE_BYTES} bytes.")
        save(self.path, content, new_mode=0o600)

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
