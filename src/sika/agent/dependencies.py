"""What the agent needs from the process that it runs in. It outlives every version of the config."""

import asyncio
from dataclasses import dataclass, field
from typing import Self
from weakref import WeakValueDictionary

from sika.agent.scheduler import SchedulerRef
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.documents.converter import Converter
from sika.extensions.service import Extensions
from sika.knowledge.embedder import Embedder
from sika.knowledge.search import Searcher
from sika.models.merged_stream import HttpPool
from sika.sandbox.service import Sandboxes
from sika.storage.database import Database
from sika.workspace.documents import Documents
from sika.workspace.uploads import Uploads
from sika.workspace.workspaces import Workspaces


@dataclass(frozen=True)
class AgentDependencies:
    locations: Locations
    http_pool: HttpPool
    workspaces: Workspaces
    converter: Converter
    uploads: Uploads
    documents: Documents
    extensions: Extensions
    sandboxes: Sandboxes
    embedder: Embedder
    # These are None with no server.
    database: Database | None
    searcher: Searcher | None
    scheduler: SchedulerRef = field(default_factory=SchedulerRef)
    _edits: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @classmethod
    def create(cls, config: LiveConfig, http_pool: HttpPool, database: Database | None) -> Self:
        converter, sandboxes = Converter(), Sandboxes()
        extensions = Extensions(config, lambda: sandboxes.inventory)
        workspaces = Workspaces(config.locations, lambda: extensions.skills.tree)
        uploads = Uploads(config, converter)
        documents = Documents(config, converter, uploads, sandboxes)
        embedder = Embedder(config)
        searcher = Searcher(database, embedder, workspaces) if database else None
        return cls(
            config.locations,
            http_pool,
            workspaces,
            converter,
            uploads,
            documents,
            extensions,
            sandboxes,
            embedder,
            database,
            searcher,
        )

    def editing(self, thread_id: str) -> asyncio.Lock:
        """Gives the lock on a thread's files. A step's tools run together, and must not undo each other."""
        return self._edits.setdefault(thread_id, asyncio.Lock())

    async def close(self) -> None:
        parts = self.uploads, self.extensions, self.sandboxes.interpreters, self.embedder
        await asyncio.gather(*(part.close() for part in parts), return_exceptions=True)
