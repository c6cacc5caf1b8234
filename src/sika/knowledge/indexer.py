"""Feeds the search index, as durable jobs: one for each scope's words, and one for its vectors.

A change only counts itself in its thread's or project's row. That costs a turn nothing, and many changes are
then indexed together, once the server has time to spare.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from sqlalchemy import Connection

from sika.concurrency import IdleWaiter, cancel_all
from sika.config.live import LiveConfig
from sika.config.section import MIB
from sika.documents.converter import ConversionError
from sika.errors import InvalidInputError, NotFoundError
from sika.knowledge import passages, readable
from sika.knowledge.embedder import Embedder, EmbeddingError
from sika.storage import indexing, jobs
from sika.storage.database import Database
from sika.storage.indexing import IndexedFile, Passage, Said
from sika.storage.records import Job, Thread, TitleSource
from sika.workspace import paths
from sika.workspace.documents import Documents, is_document
from sika.workspace.files import FileInfo, ThreadFiles
from sika.workspace.outputs import visible_files
from sika.workspace.workspaces import Workspaces

INDEX_JOB, EMBED_JOB = "index", "embed"

_THREADS_AT_ONCE = 50
_MESSAGES_AT_ONCE = 200
_MAX_OUTPUTS = 200
_MAX_TEXT_BYTES = 64 * MIB
_LOCAL_BATCH, _ENDPOINT_BATCH = 4, 64
_EMBED_JOB_SECONDS = 30
_CATCH_UP_SECONDS = 2
# How long a job waits, in all, for a busy server.
_PATIENCE_SECONDS = 15


@dataclass
class Indexer:
    _config: LiveConfig
    _database: Database
    _workspaces: Workspaces
    _documents: Documents
    _embedder: Embedder
    _checked_model: tuple[str, int | None] | None = None
    _has_checked_files: bool = False

    async def mark_stale(self) -> None:
        """Mark for indexing what a new embedding model, or a move of the home, has put out of date."""
        model = self._embedder.model, self._embedder.dimensions
        if self._embedder.is_usable and self._checked_model != model:
            await self._database.write(indexing.drop_vectors_of_other_models, *model)
            self._checked_model = model
        if not self._has_checked_files:
            if await self._database.read(self._were_files_copied):
                await self._database.write(indexing.mark_all_with_files)
            self._has_checked_files = True

    async def add_jobs(self) -> None:
        """Record a job for each scope that has work, unless it has one."""
        await self.mark_stale()
        can_embed = self._embedder.is_usable

        def wanted(db: Connection) -> list[Job]:
            work = [(INDEX_JOB, *pair) for pair in indexing.scopes_to_index(db)]
            work += [(EMBED_JOB, scope, scope) for scope in indexing.scopes_to_embed(db)] if can_embed else []
            new = [
                Job(f"{kind} {scope}", kind, user_id, None, None, {"scope": scope})
                for kind, scope, user_id in work
            ]
            return jobs.unrecorded(db, new)

        if new := await self._database.read(wanted):
            await self._database.write(jobs.add_all, new)

    async def index(self, job: Job) -> None:
        if (scope := job.payload["scope"]) != job.user_id:
            changes = await self._database.read(indexing.changes_of_project, scope)
            known = await self._database.read(indexing.files_of, (), scope)
            await self._index_files(self._workspaces.of_project(job.user_id, scope), known)
            await self._database.write(indexing.mark_indexed, "projects", {scope: changes})
            return
        idle = IdleWaiter(_PATIENCE_SECONDS)
        while True:
            await idle.wait()
            if not (changed := await self._database.read(indexing.changed_threads, scope, _THREADS_AT_ONCE)):
                return
            threads = [thread for thread, _ in changed]
            is_whole = await self._index_messages(threads)
            await self._index_files_and_later_messages(scope, threads)
            if is_whole:
                seen = {thread.thread_id: changes for thread, changes in changed}
                await self._database.write(indexing.mark_indexed, "threads", seen)
                if len(changed) < _THREADS_AT_ONCE:
                    return

    async def embed(self, job: Job) -> None:
        """Embed a scope's passages for a while. The next job takes up the rest."""
        scope, until = job.payload["scope"], time.monotonic() + _EMBED_JOB_SECONDS
        idle = IdleWaiter(_PATIENCE_SECONDS)
        while time.monotonic() < until and self._embedder.is_usable:
            await idle.wait()
            batch = _ENDPOINT_BATCH if self._config.settings.search.base_url else _LOCAL_BATCH
            model, waiting = (
                self._embedder.model,
                await self._database.read(indexing.unembedded, scope, _ENDPOINT_BATCH),
            )
            if not waiting:
                return
            texts, found = [*waiting.values()], []
            try:
                for start in range(0, len(texts), batch):
                    # The wait is mostly over by the time that the model answers, so it costs nothing.
                    embedding = self._embedder.aembed_documents(texts[start : start + batch])
                    found += (await asyncio.gather(embedding, idle.wait()))[0]
            except EmbeddingError:
                return
            if model == self._embedder.model:
                packed = dict(zip(waiting, await asyncio.to_thread(_packed, found), strict=True))
                await self._database.write(indexing.add_vectors, scope, model, packed)

    def _were_files_copied(self, db: Connection) -> bool:
        """Restoring or moving a home gives every file a new version, so one file tells for all."""
        if not (oldest := indexing.oldest_file(db)):
            return False
        file, owner_id = oldest
        if file.project_id:
            files = self._workspaces.of_project(owner_id, file.project_id)
        else:
            files = self._workspaces.of(owner_id, file.thread_id or "")
        return not any((str(each.path), each.version) == (file.path, file.version) for each in _listed(files))

    async def _index_files_and_later_messages(self, owner_id: str, threads: Sequence[Thread]) -> None:
        """Index the threads' files. A scan can take minutes, so what is said meanwhile does not wait."""
        files = asyncio.create_task(self._index_files_of([each for each in threads if not each.is_temporary]))
        try:
            while not (await asyncio.wait([files], timeout=_CATCH_UP_SECONDS))[0]:
                changed = await self._database.read(indexing.changed_threads, owner_id, _THREADS_AT_ONCE)
                await self._index_messages([thread for thread, _ in changed])
            files.result()
        finally:
            await cancel_all([files])

    async def _index_messages(self, threads: Sequence[Thread]) -> bool:
        """Index the threads' titles and a batch of their new messages. Return whether that was all."""

        def read(db: Connection) -> list[tuple[Thread, list[Said], list[Passage]]]:
            batch: list[tuple[Thread, list[Said], list[Passage]]] = []
            for thread in threads:
                if sum(len(said) for _, said, _ in batch) < _MESSAGES_AT_ONCE:
                    batch.append((thread, *_new_passages(db, thread)))
            return batch

        def store(db: Connection) -> None:
            for thread, said, new in sorted(batch, key=lambda each: each[0].thread_id):
                if thread.is_temporary:
                    indexing.forget_thread(db, thread.thread_id)
                    continue
                if said:
                    indexing.add_messages(db, thread.thread_id, said, new)
                # Any other title only repeats the first message.
                title = thread.title if thread.title and thread.title_source > TitleSource.STATE else ""
                passage = next(iter(passages.of_text(thread.owner_id, title, thread.thread_id)), None)
                indexing.set_title(db, thread.thread_id, passage)

        batch = await self._database.read(read)
        await self._database.write(store)
        return sum(len(said) for _, said, _ in batch) < _MESSAGES_AT_ONCE

    async def _index_files_of(self, threads: Sequence[Thread]) -> None:
        folders = [self._workspaces.of(thread.owner_id, thread.thread_id) for thread in threads]
        known = await self._database.read(indexing.files_of, [thread.thread_id for thread in threads], None)
        for files in await asyncio.to_thread(lambda: [each for each in folders if each.user_data.exists()]):
            await self._index_files(files, [file for file in known if file.thread_id == files.thread_id])

    async def _index_files(self, files: ThreadFiles, known: Sequence[IndexedFile]) -> None:
        """Make the index hold each file of a thread or a project as it is now."""
        present = {str(file.path): file for file in await asyncio.to_thread(_listed, files)}
        for file in known:
            if file.path not in present:
                await self._database.write(indexing.forget_file, file)
        versions = {file.path: file.version for file in known}
        scope, *ids = (
            (files.thread_id, None, files.thread_id)
            if files.project
            else (files.owner_id, files.thread_id, None)
        )
        for path, info in present.items():
            if versions.get(path) != info.version:
                file, content = IndexedFile(str(scope), ids[0], ids[1], path, info.version), ""
                try:
                    content = await self._text_of(files, info)
                except (ConversionError, InvalidInputError, NotFoundError) as error:
                    file = replace(file, problem=str(error))
                new = await asyncio.to_thread(
                    passages.of_file, file.scope, info.name, content, file.thread_id
                )
                await self._database.write(indexing.add_file, file, new)

    async def _text_of(self, files: ThreadFiles, file: FileInfo) -> str:
        if not is_document(file.path):
            return await asyncio.to_thread(_plain_text, files, file)
        if files.project or self._config.settings.middleware.uploads.auto_convert_documents:
            return await self._documents.markdown(files, file.path)
        return ""


def _new_passages(db: Connection, thread: Thread) -> tuple[list[Said], list[Passage]]:
    if thread.is_temporary:
        return [], []
    said = indexing.new_messages(db, thread.thread_id, passages.said_in, _MESSAGES_AT_ONCE)
    return said, [
        p for each in said for p in passages.of_text(thread.owner_id, each.text, thread.thread_id, each.seq)
    ]


def _packed(found: list[list[float]]) -> list[bytes]:
    from sika.knowledge import vectors  # NumPy is large, and is loaded only if it is needed.

    return [*map(vectors.packed, found)]


def _listed(files: ThreadFiles) -> list[FileInfo]:
    found: list[FileInfo] = []
    folders = {paths.PROJECT: None} if files.project else {paths.UPLOADS: None, paths.OUTPUTS: _MAX_OUTPUTS}
    for folder, limit in folders.items():
        with suppress(NotFoundError, InvalidInputError):
            found += islice(visible_files(files, paths.parse(folder)), limit)
    return found


def _plain_text(files: ThreadFiles, file: FileInfo) -> str:
    is_page = file.path.extension in readable.PAGE_EXTENSIONS
    with files.open(file.path) as opened:
        data = opened.read(_MAX_TEXT_BYTES if is_page else 3 * passages.MAX_CHARS)
    return readable.text_of(data, file.path.extension)
