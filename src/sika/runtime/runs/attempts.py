"""Decides when a run has had enough attempts."""

from sika.config.settings import MAX_ATTEMPTS
from sika.errors import RunError
from sika.runtime.runs.lifecycle import Claim
from sika.storage import runs
from sika.storage.checkpoints import Checkpointer
from sika.storage.database import Database


class AttemptsExhaustedError(RunError):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem} Send it again.", "attempts_exhausted")


async def check_attempts(
    claim: Claim, max_crashes: int, database: Database, checkpointer: Checkpointer
) -> AttemptsExhaustedError | None:
    """Counts the crash that an attempt follows, and returns the error if the run is to be given up.

    Only crashes at one and the same step count, since that step may be their cause. There is a limit to all
    attempts too: each takes a range of event ids, and the next run's come after `MAX_ATTEMPTS` of them.
    """
    run = claim.run
    if run.attempt >= MAX_ATTEMPTS:
        return AttemptsExhaustedError(
            f"The server stopped during each of this run's {run.attempt - 1} attempts."
        )
    if not claim.follows_crash:
        return None
    head = (await checkpointer.heads(run.thread_id)).newest
    if (crashes := await database.write(runs.count_crash, run, head, max_crashes)) < max_crashes:
        return None
    return AttemptsExhaustedError(
        f"The server failed during {crashes} attempts at the same step of this run."
    )
