"""Where the stored data and the config file are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sika.errors import SetupError


@dataclass(frozen=True)
class Locations:
    """The home folder, the working folder, and the config file if the operator named one."""

    home: Path
    cwd: Path
    chosen_config: Path | None

    @classmethod
    def find(cls, home: str | Path | None = None, config: str | Path | None = None) -> Self:
        """Takes each path from its argument, or else from the environment, or else the default."""
        config = config or os.environ.get("SIKA_CONFIG") or os.environ.get("DEER_FLOW_CONFIG_PATH")
        return cls(
            home=Path(home or os.environ.get("SIKA_HOME") or ".sika").expanduser().resolve(),
            cwd=Path.cwd(),
            chosen_config=Path(config).expanduser().absolute() if config else None,
        )

    def config_file(self) -> Path | None:
        """Finds the config file. It looks each time, so that one written after the start is found."""
        return self.chosen_config or next((path for path in self._candidates() if path.exists()), None)

    def config_folder(self) -> Path:
        """Returns the folder from which relative paths in the config start."""
        return (self.config_file() or self.cwd / "config.yaml").parent

    def beside_config(self, name: str | Path) -> Path:
        """Finds a file or folder that can be in use before there is a config file.

        The web app makes the first config file in home, which must not hide what is in the working folder.
        """
        path, earlier = self.config_folder() / name, self.cwd / name
        is_in_home = not self.chosen_config and self.config_folder() == self.home
        return earlier if is_in_home and not path.exists() and earlier.exists() else path

    def watched_files(self) -> set[Path]:
        """Returns every config.yaml and .env that would be read if it existed."""
        configs = self._candidates()
        return {self.cwd / ".env", *configs, *(path.with_name(".env") for path in configs)}

    def create_home(self) -> None:
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(
                f"Cannot use {self.home} as the home folder: {error.strerror}. Choose another with --home."
            ) from error

    def _candidates(self) -> list[Path]:
        if self.chosen_config:
            return [self.chosen_config]
        return [self.cwd / "config.yaml", self.home / "config.yaml"]
