"""What the agent needs from the process that it runs in. It outlives every version of the config."""

import asyncio
import logging
from collections.abc import Coroutine
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakValueDictionary

from sika.concurrency import cancel_all
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.extensions.service import Extensions
from sika.models.merged_stream import HttpPool
from sika.storage.database import Database
from sika.workspace.conversion import Converter
from sika.workspace.uploads import Uploads
from sika.workspace.workspaces import Workspaces

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AgentDependencies:
    locations: Locations
    http_pool: HttpPool
    workspaces: Workspaces
    converter: Converter
    uploads: Uploads
    extensions: Extensions
    database: Database | None  # None with no server
    _errands: set[asyncio.Task[None]] = field(default_factory=set)
    _edits: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @classmethod
    def create(cls, config: LiveConfig, http_pool: HttpPool, database: Database | None) -> Self:
        converter, extensions = Converter(), Extensions(config)
        workspaces = Workspaces(config.locations, lambda: extensions.skills.tree)
        uploads = Uploads(config, converter)
        return cls(config.locations, http_pool, workspaces, converter, uploads, extensions, database)

    def editing(self, thread_id: str) -> asyncio.Lock:
        """The tools of one step run together, and two edits of a file must not undo each other."""
        return self._edits.setdefault(thread_id, asyncio.Lock())

    def in_background(self, errand: Coroutine[Any, Any, None]) -> None:
        """With an empty context, nothing that it does shows in the run's stream."""
        task = asyncio.create_task(errand, context=Context())
        self._errands.add(task)
        task.add_done_callback(self._finished)

    async def close(self) -> None:
        await asyncio.gather(
            cancel_all(self._errands), self.uploads.close(), self.extensions.close(), return_exceptions=True
        )

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._errands.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.warning("Work in the background failed: %s", error)
