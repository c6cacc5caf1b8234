"""The transactions in the life of a run. Each changes the run and its thread together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from langchain_core.messages import BaseMessage
from langgraph.types import StateSnapshot
from sqlalchemy import Connection

from sika.errors import ConflictError, InvalidInputError
from sika.runtime import transcript, wire
from sika.runtime.request import RunRequest
from sika.storage import runs, threads, users
from sika.storage.records import Json, Run, RunStatus, StopReason, Thread, ThreadStatus, User, Visibility

ROLLED_BACK = wire.error("RunRolledBack", "The run was cancelled, and the thread is as it was before it.")


@dataclass(frozen=True)
class StateSummary:
    """What the tables need to know of a thread's newest checkpoint."""

    messages: Sequence[BaseMessage]
    checkpoint_id: str | None
    has_next: bool = False
    at_breakpoint: bool | None = False  # None: if it was before
    interrupts: Json = field(default_factory=dict)

    @classmethod
    def of(cls, snapshot: StateSnapshot, *, at_breakpoint: bool | None = False) -> Self:
        interrupts = {task.id: task.interrupts for task in snapshot.tasks if task.interrupts}
        return cls(
            messages=transcript.messages_in(snapshot.values),
            checkpoint_id=snapshot.config["configurable"].get("checkpoint_id"),
            has_next=bool(snapshot.next),
            at_breakpoint=at_breakpoint,
            interrupts=wire.plain(interrupts),
        )


@dataclass(frozen=True)
class Outcome:
    status: RunStatus
    stop_reason: StopReason | None = None
    error: Json | None = None
    state: StateSummary | None = None


def admit(
    db: Connection, run: Run, request: RunRequest, create_as: Visibility | None
) -> tuple[Run, list[Run]]:
    """Queue `run`. Returns it, and the earlier runs that its strategy asked to stop."""
    if create_as:
        thread = threads.create(db, run.owner_id, run.thread_id, {}, reuse=True, visibility=create_as)
    else:
        thread = threads.get(db, run.owner_id, run.thread_id, lock=True)
    stopped = []
    if thread.status is not ThreadStatus.BUSY:
        _require_something_to_do(thread, request)
    elif run.multitask_strategy == "reject":
        raise ConflictError(
            f"Thread '{thread.thread_id}' already has a run. Wait for it, cancel it, "
            "or set multitask_strategy to enqueue, interrupt or rollback."
        )
    elif run.multitask_strategy != "enqueue":
        reason = StopReason(run.multitask_strategy)
        stopped = [_ask_to_stop(db, earlier, reason) for earlier in runs.active(db, thread.thread_id)]
    run = replace(run, position=thread.run_count + 1)
    runs.insert(db, run)
    metadata = thread.metadata | {"graph_id": run.graph_id, "assistant_id": run.assistant_id}
    threads.update(
        db, thread, status=ThreadStatus.BUSY, run_count=run.position, graph_id=run.graph_id, metadata=metadata
    )
    return run, stopped


def _require_something_to_do(thread: Thread, request: RunRequest) -> None:
    resumes = request.command is not None and request.command.resume is not None
    if resumes and not (thread.paused or request.checkpoint_id):
        raise ConflictError(f"command.resume: thread '{thread.thread_id}' is not waiting for an answer.")
    if request.input is None and request.command is None and thread.graph_id is None:
        raise InvalidInputError("input", "a thread's first run needs an input")


def claim(db: Connection, run: Run, restore_point: bytes) -> tuple[Run, User] | None:
    """Begin an attempt, unless the run is over or it is not its turn."""
    threads.lock(db, run.thread_id)
    if (head := runs.at_head(db, run)) is None:
        return None
    run = head[0]
    run = runs.update(
        db,
        run,
        status=RunStatus.RUNNING,
        attempt=run.attempt + 1,
        restore_point=(runs.restore_point(db, run.run_id) if run.attempt else None) or restore_point,
        stop_reason=None if run.stop_reason is StopReason.SHUTDOWN else run.stop_reason,
    )
    return run, users.get(db, run.owner_id)


def cancel(db: Connection, owner_id: str, thread_id: str, run_id: str, reason: StopReason) -> Run:
    threads.lock(db, thread_id)
    run = runs.get(db, owner_id, thread_id, run_id)
    if not run.status.is_active:
        if run.stop_reason in (reason, StopReason.ROLLBACK):
            return run
        raise ConflictError(f"Run '{run_id}' has already ended as {run.status}, so it cannot be cancelled.")
    if runs.at_head(db, run):
        return _ask_to_stop(db, run, reason)
    # Behind another run, it has touched nothing, and the thread stays busy.
    if reason is StopReason.ROLLBACK:
        return runs.update(db, run, status=RunStatus.ERROR, stop_reason=reason, error=ROLLED_BACK)
    return runs.update(db, run, status=RunStatus.INTERRUPTED, stop_reason=reason)


def _ask_to_stop(db: Connection, run: Run, reason: StopReason) -> Run:
    return run if run.stop_reason is StopReason.ROLLBACK else runs.update(db, run, stop_reason=reason)


def finish(db: Connection, attempt: Run, outcome: Outcome) -> Run | None:
    """Record how an attempt ended. None means that a rollback came in meanwhile, and has to be done first."""
    thread = threads.lock_by_id(db, attempt.thread_id)
    head = runs.at_head(db, attempt)
    if not thread or not head or head[0].attempt != attempt.attempt:
        return replace(attempt, stop_reason=StopReason.LOST_OWNERSHIP)
    run, others_wait = head
    if outcome.status is RunStatus.PENDING:
        return runs.update(db, run, status=outcome.status, stop_reason=run.stop_reason or outcome.stop_reason)
    if run.stop_reason is StopReason.ROLLBACK and outcome.stop_reason is not StopReason.ROLLBACK:
        return None
    failed = outcome.error is not None and outcome.error is not ROLLED_BACK
    _settle(db, thread, outcome.state, run_id=run.run_id, busy=others_wait, failed=failed)
    return runs.update(
        db,
        run,
        status=outcome.status,
        stop_reason=outcome.stop_reason,
        error=outcome.error,
        restore_point=None,
        checkpoint_id=outcome.state.checkpoint_id if outcome.state else None,
    )


def state_updated(db: Connection, thread_id: str, graph_id: str, state: StateSummary) -> None:
    if thread := threads.lock_by_id(db, thread_id):
        thread = threads.update(db, thread, graph_id=thread.graph_id or graph_id)
        _settle(db, thread, state, run_id=None, busy=thread.status is ThreadStatus.BUSY, failed=False)


def _settle(
    db: Connection,
    thread: Thread,
    state: StateSummary | None,
    *,
    run_id: str | None,
    busy: bool,
    failed: bool,
) -> None:
    paused, interrupts = thread.paused, thread.interrupts
    if state:
        transcript.reindex(db, thread, run_id, state.messages)
        at_breakpoint = paused if state.at_breakpoint is None else state.at_breakpoint
        paused, interrupts = bool(state.interrupts) or (at_breakpoint and state.has_next), state.interrupts
    if busy:
        status = ThreadStatus.BUSY
    elif failed:
        status = ThreadStatus.ERROR
    else:
        status = ThreadStatus.INTERRUPTED if paused else ThreadStatus.IDLE
    threads.update(db, thread, status=status, paused=paused, interrupts=interrupts)


def mark_deleted(db: Connection, owner_id: str, thread_id: str) -> tuple[Thread, list[Run]]:
    """Hide the thread, so that it takes no more runs, and ask those that it has to stop."""
    thread = threads.update(
        db, threads.get(db, owner_id, thread_id, lock=True), visibility=Visibility.DELETED
    )
    return thread, [_ask_to_stop(db, run, StopReason.INTERRUPT) for run in runs.active(db, thread_id)]


def closing_events(run: Run) -> list[tuple[str, Json]]:
    """How a run's stream ends. A rollback was asked for, so clients are not made to raise it as an error."""
    if run.status.is_active:
        return []
    if run.error == ROLLED_BACK:
        return [("end", {"run_id": run.run_id, "status": "rollback"})]
    end: tuple[str, Json] = ("end", {"run_id": run.run_id, "status": run.status})
    return [("error", run.error), end] if run.error else [end]
