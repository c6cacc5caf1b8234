"""The settings in force, kept in step with config.yaml and .env."""

import io
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dotenv import dotenv_values

from sika.concurrency import BatchingExecutor
from sika.config.deerflow import lost_features
from sika.config.defaults import models_from_keys
from sika.config.document import ConfigDocument
from sika.config.imports import as_setting_error, unloading_on_failure
from sika.config.locations import Locations
from sika.config.section import MIB
from sika.config.settings import ModelSettings, Settings
from sika.errors import SettingError, SetupError

MAX_FILE_BYTES = MIB

logger = logging.getLogger(__name__)

_Preparer = Callable[[Settings], object]
# File clocks are coarse. Until a file is this old, a second save could leave it with the same stamp.
_SETTLED_SECONDS = 2
_Stamp = tuple[float, int, int]


@dataclass(frozen=True)
class _Files:
    path: Path | None
    content: bytes
    dotenvs: tuple[tuple[Path, bytes], ...]


class LiveConfig:
    """Holds the last good settings. Loading blocks, so on the event loop call `refresh`."""

    def __init__(
        self, locations: Locations, first_models: Sequence[ModelSettings] = (), *, quiet: bool = False
    ) -> None:
        """With `quiet` it does not warn of what goes unused, which the server and `sika doctor` do."""
        self._quiet = quiet
        self._warning = ""
        self.locations = locations
        self._first_models = first_models
        self._preparers: list[_Preparer] = []
        self._exported: set[str] = set()
        # Every request waits on this, so it must not share OS threads with slow tools.
        self._reloading = BatchingExecutor("sika-config")
        self._watch = FileWatch(locations.watched_files())
        self.path: Path | None = None
        self.error: str | None = None
        self.unknown_keys: list[str] = []
        self.notices: list[str] = []
        self._load(self._read())
        self._started_with = self.settings

    @property
    def restart_required(self) -> list[str]:
        return self.settings.needs_restart_since(self._started_with)

    def prepare_with(self, preparer: _Preparer) -> None:
        """Calls `preparer` with these settings and all later ones. It refuses any with a SettingError."""
        try:
            _prepare(preparer, self.settings)
        except SettingError as error:
            raise SetupError(self._document.locate(error)) from error
        self._preparers.append(preparer)

    async def refresh(self) -> None:
        """Reloads the files if they have changed. A fault is kept in `error`, and the old settings stay."""
        await self._reloading.call(self._reload)

    def _reload(self) -> None:
        if not self._watch.may_have_changed():
            return
        try:
            files = self._read()
            if files == self._files and not self.error:
                return
            if self._files.content and not files.content:
                raise SetupError(
                    f"{files.path} is empty, as if half saved. For the defaults, write {{}} in it."
                )
            with unloading_on_failure(self.locations.config_folder()):
                self._load(files)
        except Exception as error:
            if str(error) != self.error:
                logger.error("The config was not applied, and the last good one stays. %s", error)
            self.error = str(error)
            return
        logger.info("Applied the changed config.")
        if keys := self.restart_required:
            logger.warning("These settings take effect only after a restart: %s", ", ".join(keys))

    def _read(self) -> _Files:
        path = self.locations.config_file() or self.path
        folders = dict.fromkeys([self.locations.cwd, path.parent if path else self.locations.home])
        dotenvs = [dotenv for folder in folders if (dotenv := folder / ".env").is_file()]
        return _Files(path, _read_file(path) if path else b"", tuple((p, _read_file(p)) for p in dotenvs))

    def _load(self, files: _Files) -> None:
        self._export(files.dotenvs)
        # So that `use:` finds a module that lies beside the config.
        if files.path and str(files.path.parent) not in sys.path:
            sys.path.append(str(files.path.parent))
        document = ConfigDocument(files.path, files.content)
        try:
            settings = document.settings(os.environ)
            models = [*self._first_models, *(settings.models or models_from_keys(os.environ))]
            settings = settings.model_copy(update={"models": models}).with_middleware_merged()
            for preparer in self._preparers:
                _prepare(preparer, settings)
        except SettingError as error:
            raise SetupError(document.locate(error)) from error
        self.settings: Settings = settings
        self._files: _Files = files
        self._document = document
        self.path, self.error = files.path, None
        lost = lost_features(document.unused, settings)
        others = [key for key in document.unused if key not in lost]
        self.unknown_keys, self.notices = (
            [*lost, *others],
            [*settings.authorization.notices(), *document.notices],
        )
        logging.getLogger("sika").setLevel(settings.log_level.upper())
        self._warn(lost, others)

    def _warn(self, lost: list[str], others: list[str]) -> None:
        """Logs where Sika does less than the file asks, the gravest first. A reload logs only a change."""
        lines = [
            *self.notices,
            *([f"{self.path} asks for features that Sika lacks: {', '.join(lost)}"] if lost else []),
            *([f"{self.path} has keys that Sika does not use: {', '.join(others)}"] if others else []),
        ]
        before, self._warning = self._warning, "\n  ".join(lines)
        if self._warning not in ("", before) and not self._quiet:
            logger.warning("%s", self._warning)

    def _export(self, dotenvs: Sequence[tuple[Path, bytes]]) -> None:
        """Puts .env into the environment, where provider libraries look too. Real variables win."""
        values: dict[str, str | None] = {}
        for path, content in dotenvs:
            try:
                text = content.decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
            values |= dotenv_values(stream=io.StringIO(text.replace("\0", "")))
        ours = {
            name: value
            for name, value in values.items()
            if value is not None and (name in self._exported or name not in os.environ)
        }
        for name in self._exported - ours.keys():
            os.environ.pop(name, None)
        os.environ.update(ours)
        self._exported = set(ours)


def _prepare(preparer: _Preparer, settings: Settings) -> None:
    with as_setting_error((), "the config cannot be applied"):
        preparer(settings)


def _read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SetupError(f"{path} is larger than the limit of {MAX_FILE_BYTES} bytes.")
        return path.read_bytes()
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error


class FileWatch:
    """Notices changes to files by polling their change time, size and inode."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = [str(path) for path in paths]
        self._settled: list[_Stamp | None] | None = None

    def may_have_changed(self) -> bool:
        """Whether a file may have changed since the last call. It errs towards true."""
        stamps = [_stamp(path) for path in self._paths]
        if stamps == self._settled:
            return False
        recent = time.time() - _SETTLED_SECONDS
        self._settled = None if any(stamp and stamp[0] > recent for stamp in stamps) else stamps
        return True


def _stamp(path: str) -> _Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_ctime, status.st_size, status.st_ino
