"""Deletes old threads, and the history of old threads, if the config asks for it."""

import logging
from datetime import timedelta

from sika.config.live import LiveConfig
from sika.errors import ConflictError, NotFoundError, UnavailableError
from sika.runtime.thread_edits import ThreadEditor
from sika.storage import retention, users
from sika.storage.database import Database
from sika.storage.records import Thread, now

logger = logging.getLogger(__name__)

# So that a backlog does not hold up the other chores, such as recovering runs.
_THREADS_PER_SWEEP = 200


class Retention:
    def __init__(self, config: LiveConfig, database: Database, editor: ThreadEditor) -> None:
        self._config = config
        self._database = database
        self._editor = editor
        # A thread that is used again moves behind this one. After a restart, each is looked at once more.
        self._last_pruned: Thread | None = None

    async def sweep(self) -> None:
        settings = self._config.settings.retention
        if settings.thread_days:
            await self._delete(timedelta(days=settings.thread_days))
        if settings.checkpoint_days:
            await self._prune(timedelta(days=settings.checkpoint_days))

    async def _delete(self, age: timedelta) -> None:
        """The remover's sweep then erases their checkpoints and files."""
        cutoff = now() - age
        if old := await self._database.read(retention.deletable, cutoff, _THREADS_PER_SWEEP):
            count = await self._database.write(retention.mark_deleted, old, cutoff)
            logger.info("Deleted %d threads, by retention.thread_days.", count)

    async def _prune(self, age: timedelta) -> None:
        cutoff = now() - age
        for thread in await self._database.read(
            retention.prunable, cutoff, self._last_pruned, _THREADS_PER_SWEEP
        ):
            try:
                owner = await self._database.read(users.get, thread.owner_id)
                await self._editor.keep_latest(owner, thread.thread_id)
            except UnavailableError:
                raise
            except (ConflictError, NotFoundError) as error:
                logger.debug("Thread %s keeps its history: %s", thread.thread_id, error)
            except Exception:
                logger.exception("Thread %s keeps its history, since pruning failed.", thread.thread_id)
            self._last_pruned = thread
