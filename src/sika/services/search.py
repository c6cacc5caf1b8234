"""Search over a user's threads and the projects that they can read."""

from dataclasses import dataclass

from sika.auth.principal import Principal
from sika.knowledge.embedder import Embedder
from sika.knowledge.indexer import Indexer
from sika.knowledge.search import Query, Result, Searcher
from sika.services.authorization import Authorizer
from sika.storage import indexing, projects
from sika.storage.database import Database
from sika.storage.indexing import IndexedFile

_MAX_UNREADABLE = 100


@dataclass(frozen=True)
class Status:
    pending: int
    unreadable: list[IndexedFile]
    by_meaning: bool


@dataclass(frozen=True)
class SearchService:
    _authorizer: Authorizer
    _database: Database
    _searcher: Searcher
    _embedder: Embedder
    _indexer: Indexer

    async def search(
        self, principal: Principal, text: str, limit: int, project_id: str | None
    ) -> list[Result]:
        """Searches all that the principal may read, or only one project's files."""
        access = await self._authorizer.authorize(principal, "threads", "search", {"metadata": {}})
        if project_id:
            project = await self._authorizer.project(principal, project_id, "read")
            return await self._searcher.search(Query(text, access, False, [project], limit))
        readable = await self._database.read(projects.readable, principal.user_id)
        return await self._searcher.search(Query(text, access, True, readable, limit))

    async def status(self, principal: Principal) -> Status:
        access = await self._authorizer.authorize(principal, "threads", "search", {"metadata": {}})
        ids = [
            project.project_id for project in await self._database.read(projects.readable, principal.user_id)
        ]
        await self._indexer.mark_stale()  # Or, just after a start, such work would be left out of the count.
        changed, unembedded = await self._database.read(indexing.backlog, principal.user_id, ids)
        # A handler's rules may hide some of the user's own threads, and so their files' names.
        scopes = ids if access.rules else [principal.user_id, *ids]
        unreadable = await self._database.read(indexing.unreadable_files, scopes, _MAX_UNREADABLE)
        by_meaning = self._embedder.is_usable
        return Status(changed + unembedded * by_meaning, unreadable, by_meaning)

    async def rebuild(self, principal: Principal) -> None:
        await self._authorizer.authorize(principal, "threads", "search", {"metadata": {}})
        await self._database.write(indexing.rebuild, principal.user_id)
