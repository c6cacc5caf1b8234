"""Where the stored data and the config file are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sika.errors import SetupError


@dataclass(frozen=True)
class Locations:
    home: Path
    cwd: Path
    chosen_config: Path | None

    @classmethod
    def find(cls, home: str | Path | None = None, config: str | Path | None = None) -> Self:
        config = config or os.environ.get("SIKA_CONFIG") or os.environ.get("DEER_FLOW_CONFIG_PATH")
        return cls(
            home=Path(home or os.environ.get("SIKA_HOME") or ".sika").expanduser().resolve(),
            cwd=Path.cwd(),
            chosen_config=Path(config).expanduser().absolute() if config else None,
        )

    def config_file(self) -> Path | None:
        """Looked for each time, so that a file written after the start is found."""
        return self.chosen_config or next((path for path in self._candidates() if path.exists()), None)

    def config_folder(self) -> Path:
        """Relative paths in the config start here."""
        return (self.config_file() or self.cwd / "config.yaml").parent

    def watched_files(self) -> set[Path]:
        return {
            self.cwd / ".env",
            *self._candidates(),
            *(path.with_name(".env") for path in self._candidates()),
        }

    def _candidates(self) -> list[Path]:
        return (
            [self.chosen_config]
            if self.chosen_config
            else [self.cwd / "config.yaml", self.home / "config.yaml"]
        )

    def create_home(self) -> None:
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"Cannot use {self.home} as the home folder: {error.strerror}. Choose another with --home."
            ) from error
