"""The MCP servers and skills in force, kept in step with their files."""

import asyncio
import logging
import os
from collections.abc import Callable
from pathlib import Path

from sika.concurrency import BatchingExecutor
from sika.config.editing import sole_editor
from sika.config.live import LiveConfig
from sika.config.settings import Settings
from sika.errors import spell_key
from sika.extensions.file import Document, ExtensionsFile, candidates_in
from sika.extensions.mcp.config import Wanted, unused_keys, wanted_servers
from sika.extensions.mcp.servers import McpServers
from sika.extensions.skills.library import Skills
from sika.storage.records import Json

logger = logging.getLogger(__name__)


class Extensions:
    """Making one blocks. It starts no MCP server until the first `refresh`."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._lane = BatchingExecutor("sika-extensions")
        self.file = ExtensionsFile(self._candidates(config.settings))
        self.skills = Skills()
        self.mcp = McpServers(config)
        self.unused_keys: list[str] = []
        self._settings: Settings | None = None
        self._document: Document | None = None
        self._wanted: dict[str, Wanted] = {}
        self._reload()

    async def refresh(self) -> None:
        """With nothing changed, this is one trip to a thread and a `stat` for each watched path."""
        await self._lane.call(self._reload)
        self.mcp.follow(self._wanted)

    async def edit(self, change: Callable[[Document], Json]) -> None:
        """Write the file anew, with what `change` makes of its latest version."""

        def edit() -> None:
            with sole_editor(self._config.locations):
                self.file.edit(change)

        await self._lane.call(edit)
        await self.refresh()

    async def close(self) -> None:
        await self.mcp.close()
        await asyncio.to_thread(self._lane.close)

    def _reload(self) -> None:
        # New settings may have moved the files, or come with new variables in .env.
        if (settings := self._config.settings) is not self._settings:
            if (candidates := self._candidates(settings)) != self.file.candidates:
                self.file = ExtensionsFile(candidates)
            self.skills.move_to(self._config.locations.config_folder() / settings.skills.path)
            self._settings, self._document = settings, None
        self.file.reload()
        if (document := self.file.document) is not self._document:
            self._document = document
            self._wanted = wanted_servers(document, self.file.path, os.environ)
            self.skills.disabled = document.disabled_skills
            self._note_unused(document)
        self.skills.reload()

    def _candidates(self, settings: Settings) -> list[Path]:
        return candidates_in(self._config.locations.config_folder(), settings.extensions_file)

    def _note_unused(self, document: Document) -> None:
        unused = document.unused_keys + [
            spell_key((document.servers_key, name, key))
            for name, entry in document.servers.items()
            for key in unused_keys(entry)
        ]
        if unused and unused != self.unused_keys:
            logger.warning("%s has keys that Sika does not use: %s", self.file.path, ", ".join(unused))
        self.unused_keys = unused
