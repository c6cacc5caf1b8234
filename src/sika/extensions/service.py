"""The MCP servers and skills in force, kept in step with their files."""

import asyncio
import logging
import os
from collections.abc import Callable
from pathlib import Path

from sika.concurrency import BatchingExecutor
from sika.config.editing import config_lock
from sika.config.live import LiveConfig
from sika.config.settings import Settings
from sika.errors import spell_key
from sika.extensions.file import FILE_NAMES, Document, ExtensionsFile
from sika.extensions.mcp.config import ResolvedServer, resolve_servers, unused_keys
from sika.extensions.mcp.servers import McpServers
from sika.extensions.skills.library import Skills
from sika.extensions.skills.personal import UserSkills
from sika.sandbox.inventory import Inventory
from sika.storage.records import Json

logger = logging.getLogger(__name__)


class Extensions:
    """Owns the file, the skills and the MCP servers. Making one blocks; servers start at `refresh`."""

    def __init__(self, config: LiveConfig, inventory: Callable[[], Inventory]) -> None:
        self._config = config
        self._inventory = inventory
        self._executor = BatchingExecutor("sika-extensions")
        self.file = ExtensionsFile(self._candidates(config.settings))
        self.skills = Skills()
        self.user_skills = UserSkills(config.locations.home, self.skills)
        self.mcp = McpServers(config)
        self.unused_keys: list[str] = []
        self._settings: Settings | None = None
        self._document: Document | None = None
        self._resolved: dict[str, ResolvedServer] = {}
        self._reload()

    async def refresh(self) -> None:
        """Apply any changes to the files.

        With nothing changed, this is one trip to an OS thread and a `stat` for each watched path.
        """
        await self._executor.call(self._reload)
        self.mcp.sync(self._resolved)

    async def edit(self, change: Callable[[Document], Json]) -> None:
        """Rewrite the file with what `change` makes of its latest version, and apply the result."""

        def edit() -> None:
            with config_lock(self._config.locations):
                self.file.edit(change)

        await self._executor.call(edit)
        await self.refresh()

    async def close(self) -> None:
        await self.mcp.close()
        await asyncio.to_thread(self._executor.close)

    def _reload(self) -> None:
        # New settings may have moved the files, or come with new variables in .env.
        if (settings := self._config.settings) is not self._settings:
            if (candidates := self._candidates(settings)) != self.file.candidates:
                self.file = ExtensionsFile(candidates)
            self.skills.set_folder(self._config.locations.beside_config(settings.skills.path))
            self._settings, self._document = settings, None
        self.file.reload()
        if (document := self.file.document) is not self._document:
            self._document = document
            self._resolved = resolve_servers(document, self.file.path, os.environ)
            self.skills.disabled = document.disabled_skills
            self._warn_of_unused_keys(document)
        self.skills.set_inventory(self._inventory())
        self.skills.reload()

    def _candidates(self, settings: Settings) -> list[Path]:
        names = [settings.extensions_file] if settings.extensions_file else FILE_NAMES
        return [self._config.locations.beside_config(name) for name in names]

    def _warn_of_unused_keys(self, document: Document) -> None:
        unused = document.unused_keys + [
            spell_key((document.servers_key, name, key))
            for name, raw in document.servers.items()
            for key in unused_keys(raw)
        ]
        if unused and unused != self.unused_keys:
            logger.warning("%s has keys that Sika does not use: %s", self.file.path, ", ".join(unused))
        self.unused_keys = unused
