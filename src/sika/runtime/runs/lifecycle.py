"""The transactions in the life of a run. Each changes the run and its thread together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from langchain_core.messages import BaseMessage
from langgraph.types import StateSnapshot
from sqlalchemy import Connection

from sika.config.settings import LimitSettings
from sika.errors import ConflictError, InvalidInputError
from sika.runtime import wire
from sika.runtime.graph_user import recalled
from sika.runtime.runs.limits import require_room_for, require_tokens, tokens_left
from sika.runtime.runs.request import RunRequest
from sika.runtime.threads import transcript
from sika.storage import runs, threads, usage, users
from sika.storage.records import (
    Json,
    Run,
    RunStatus,
    StopReason,
    Thread,
    ThreadStatus,
    TitleSource,
    User,
    Visibility,
    now,
)

ROLLED_BACK = wire.error(
    "RunRolledBack", "The run was cancelled, and the thread is as it was before it.", "rolled_back"
)


@dataclass(frozen=True)
class StateSummary:
    """What the tables need to know of a thread's newest checkpoint."""

    messages: Sequence[BaseMessage]
    checkpoint_id: str | None
    title: str | None = None
    has_next: bool = False
    at_breakpoint: bool | None = False  # None: if it was before
    interrupts: Json = field(default_factory=dict)

    @classmethod
    def of(cls, snapshot: StateSnapshot, *, at_breakpoint: bool | None = False) -> Self:
        interrupts = {
            task.id: task.interrupts for task in snapshot.tasks if task.interrupts and task.result is None
        }
        return cls(
            messages=transcript.messages_in(snapshot.values),
            checkpoint_id=snapshot.config["configurable"].get("checkpoint_id"),
            title=transcript.title_in(snapshot.values),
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
    usage: Sequence[Json] = ()


@dataclass(frozen=True)
class Claim:
    run: Run
    user: User
    title: str | None
    tokens_left: int | None
    queued_at: datetime | None = None  # if it did not begin at its admission


@dataclass(frozen=True)
class Admission:
    run: Run
    displaced: list[Run]  # the earlier runs that its strategy asked to stop
    claim: Claim | None  # On an idle thread the run begins at once, which saves a transaction.


def admit(
    db: Connection,
    user: User,
    run: Run,
    request: RunRequest,
    create_as: Visibility | None,
    limits: LimitSettings,
) -> Admission:
    if create_as:
        thread = threads.create(
            db, run.owner_id, run.thread_id, run.metadata, reuse=True, visibility=create_as
        )
    else:
        thread = threads.get(db, run.owner_id, run.thread_id, lock=True)
    is_busy, stopped = thread.status is ThreadStatus.BUSY, []
    if is_busy:
        _require_room_on(db, thread, run, request)
    else:
        _require_something_to_do(thread, request)
    if run.multitask_strategy in ("interrupt", "rollback"):
        reason = StopReason(run.multitask_strategy)
        stopped = [_stop(db, earlier, reason) for earlier in runs.active(db, thread.thread_id)]

    run = replace(run, position=thread.run_count + 1)
    begins = not (is_busy or run.due_at)
    if begins:
        run = replace(run, status=RunStatus.RUNNING, attempt=1, started_at=run.created_at)
    require_room_for(db, run, limits)
    allowance = require_tokens(db, run.owner_id, limits)
    runs.insert(db, run)
    _note_on_thread(db, thread, run)
    return Admission(run, stopped, Claim(run, user, thread.title, allowance) if begins else None)


def _note_on_thread(db: Connection, thread: Thread, run: Run) -> None:
    metadata = thread.metadata | {"graph_id": run.graph_id, "assistant_id": run.assistant_id}
    queued = {} if run.due_at else {"status": ThreadStatus.BUSY, "graph_id": run.graph_id}
    threads.update(db, thread, run_count=run.position, metadata=metadata, **queued)


def _require_room_on(db: Connection, thread: Thread, run: Run, request: RunRequest) -> None:
    if run.multitask_strategy == "reject":
        raise ConflictError(
            f"Thread '{thread.thread_id}' already has a run. Wait for it, cancel it, "
            "or set multitask_strategy to enqueue, interrupt or rollback."
        )
    if (
        run.multitask_strategy == "enqueue"
        and request.resumes
        and not request.answered_ids
        and any(RunRequest.of(earlier).resumes for earlier in runs.active(db, run.thread_id))
    ):
        # Queued, a double click would answer the next question too.
        raise ConflictError("command.resume: the thread is already being resumed.")


def release(db: Connection, run: Run) -> Run | None:
    """A delayed run joins the back of its thread's queue, unless it has ended meanwhile."""
    thread = threads.lock_by_id(db, run.thread_id)
    waiting = next((found for found in runs.active(db, run.thread_id) if found.run_id == run.run_id), None)
    if thread and waiting and waiting.due_at:
        waiting = runs.update(db, waiting, due_at=None, position=thread.run_count + 1)
        _note_on_thread(db, thread, waiting)
    return waiting


def _require_something_to_do(thread: Thread, request: RunRequest) -> None:
    if request.input is None and thread.graph_id is None:
        raise InvalidInputError("input", "a thread's first run needs an input; there is nothing to resume")
    if not request.resumes or request.checkpoint_id:
        return
    if not thread.paused:
        raise ConflictError(f"command.resume: thread '{thread.thread_id}' is not waiting for an answer.")
    open_ids = [found["id"] for found in thread.open_interrupts]
    if unknown := [id_ for id_ in request.answered_ids if id_ not in open_ids]:
        raise ConflictError(f"command.resume: the interrupt '{unknown[0]}' is not open.")
    if len(open_ids) > 1 and not request.answered_ids:
        raise InvalidInputError(
            "command.resume", f"answer by interrupt id, since these are open: {', '.join(open_ids)}"
        )


def claim(db: Connection, run: Run, limits: LimitSettings) -> Claim | None:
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
        started_at=run.started_at or now(),
        stop_reason=None
        if run.stop_reason in (StopReason.SHUTDOWN, StopReason.LOST_OWNERSHIP)
        else run.stop_reason,
    )
    return replace(claim_of(db, run, limits), queued_at=head[0].updated_at)


def claim_of(db: Connection, run: Run, limits: LimitSettings) -> Claim:
    return Claim(
        run,
        recalled(users.get(db, run.owner_id), run.visitor),
        threads.title_of(db, run.thread_id),
        tokens_left(db, run.owner_id, limits),
    )


def cancel(
    db: Connection, owner_id: str, thread_id: str, run_id: str, reason: StopReason, why: str | None = None
) -> Run:
    threads.lock(db, thread_id)
    run = runs.get(db, owner_id, thread_id, run_id)
    if not run.status.is_active:
        if run.stop_reason in (reason, StopReason.ROLLBACK):
            return run
        raise ConflictError(f"Run '{run_id}' has already ended as {run.status}, so it cannot be cancelled.")
    run = runs.update(db, run, cancel_reason=why) if why else run
    return _ask_to_stop(db, run, reason) if runs.at_head(db, run) else _end_unstarted(db, run, reason)


def _stop(db: Connection, run: Run, reason: StopReason) -> Run:
    return _end_unstarted(db, run, reason) if run.due_at else _ask_to_stop(db, run, reason)


def _end_unstarted(db: Connection, run: Run, reason: StopReason) -> Run:
    """Delayed or behind another run, it has touched nothing, and the thread's status stays."""
    if StopReason.ROLLBACK in (reason, run.stop_reason):
        return runs.update(
            db, run, status=RunStatus.ERROR, stop_reason=StopReason.ROLLBACK, error=ROLLED_BACK
        )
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
    spent = usage.combined([*run.usage, *outcome.usage])
    is_set_aside = outcome.status is RunStatus.PENDING
    owes_rollback = run.stop_reason is StopReason.ROLLBACK and outcome.stop_reason is not StopReason.ROLLBACK
    if owes_rollback and not is_set_aside:
        return None
    usage.add(db, run.owner_id, usage.combined(outcome.usage))
    if is_set_aside:
        return runs.update(
            db, run, status=outcome.status, stop_reason=run.stop_reason or outcome.stop_reason, usage=spent
        )
    failed = outcome.error is not None and outcome.error is not ROLLED_BACK
    _settle(db, thread, outcome.state, run_id=run.run_id, busy=others_wait, failed=failed)
    return runs.update(
        db,
        run,
        status=outcome.status,
        stop_reason=outcome.stop_reason,
        error=outcome.error,
        usage=spent,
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
    paused, interrupts, graph_id = thread.paused, thread.interrupts, thread.graph_id
    if state and not state.checkpoint_id and not busy:
        graph_id = None  # Its first run was rolled back.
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
    threads.update(
        db,
        thread,
        status=status,
        paused=paused,
        interrupts=interrupts,
        graph_id=graph_id,
        state_updated_at=now(),
        **_title(thread, state),
    )


def _title(thread: Thread, state: StateSummary | None) -> Json:
    if state and not state.messages and thread.title_source < TitleSource.USER:
        return {"title": state.title, "title_source": TitleSource.STATE}  # Its first turn was rolled back.
    return (
        {"title": state.title} if state and state.title and thread.title_source == TitleSource.STATE else {}
    )


def mark_deleted(db: Connection, owner_id: str, thread_id: str) -> tuple[Thread, list[Run]]:
    """Hide the thread, so that it takes no more runs, and ask those that it has to stop."""
    thread = threads.update(
        db, threads.get(db, owner_id, thread_id, lock=True), visibility=Visibility.DELETED
    )
    return thread, [_stop(db, run, StopReason.INTERRUPT) for run in runs.active(db, thread_id)]


def closing_events(run: Run) -> list[tuple[str, Json]]:
    """How a run's stream ends. A rollback was asked for, so clients are not made to raise it as an error."""
    if run.status.is_active:
        return []
    if run.error and run.error["name"] == ROLLED_BACK["name"]:
        return [("end", {"run_id": run.run_id, "status": "rollback"})]
    end: tuple[str, Json] = ("end", {"run_id": run.run_id, "status": run.status})
    return [("error", run.error), end] if run.error else [end]
