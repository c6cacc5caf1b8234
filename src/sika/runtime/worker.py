"""The one function that executes a run."""

from sika.config.live import LiveConfig
from sika.runtime import lifecycle
from sika.runtime.attempt import Abort, Attempt
from sika.runtime.bridge import RunLog, id_before
from sika.runtime.graphs import GraphRegistry
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database
from sika.storage.records import Run, StopReason


class Worker:
    def __init__(
        self, config: LiveConfig, database: Database, checkpointer: Checkpointer, graphs: GraphRegistry
    ) -> None:
        self._config = config
        self._database = database
        self._checkpointer = checkpointer
        self._graphs = graphs

    async def execute(self, run: Run, log: RunLog, abort: Abort) -> None:
        """The caller holds the thread, and closes the log afterwards."""
        start = await self._checkpointer.restore_point(run.thread_id, run.kwargs.get("checkpoint_id") or "")
        if (claimed := await self._database.write(lifecycle.claim, run, start.pack())) is None:
            return
        run, user = claimed
        log.begin(id_before(run, run.attempt))
        log.append("metadata", {"run_id": run.run_id, "thread_id": run.thread_id, "attempt": run.attempt})

        attempt = Attempt(run, user, log, self._graphs, self._checkpointer, self._config.settings)
        outcome = await attempt.play(abort)
        while (ended := await self._database.write(lifecycle.finish, run, outcome)) is None:
            outcome = await attempt.stopped(StopReason.ROLLBACK)
        # Only now, so that a client who sees `end` reads the final state.
        for name, data in lifecycle.closing_events(ended):
            log.append(name, data)
