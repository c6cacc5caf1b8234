"""The transactions in the life of a run. Each changes the run and its thread together."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langgraph.types import StateSnapshot
from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.config.settings import LimitSettings
from sika.errors import ConflictError, ForbiddenError, InvalidInputError
from sika.runtime import wire
from sika.runtime.runs.budgets import budgets_of, require_budgets
from sika.runtime.runs.limits import lock_limits, require_room
from sika.runtime.runs.request import RunRequest
from sika.runtime.threads import transcript
from sika.runtime.threads.branches import Departure
from sika.storage import budgets, jobs, messages, runs, threads, usage
from sika.storage.records import (
    Branch,
    Json,
    Run,
    RunStatus,
    StopReason,
    Thread,
    ThreadStatus,
    TitleSource,
    Visibility,
    combined_usage,
    now,
)
from sika.storage.sql import note_change

WEBHOOK_JOB = "webhook"
ROLLED_BACK = wire.error(
    "RunRolledBack", "The run was cancelled, and the thread is as it was before it.", "rolled_back"
)
_SKIPPED = wire.error(
    "ThreadPaused",
    "This was sent before the question that the thread now waits on, so it was not run. "
    "Answer the question, and then send it again.",
    "thread_paused",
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
    left: Departure | None = None  # the one that was the newest before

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
    """How an attempt ended. With the status `pending` the run is suspended, and a later attempt goes on."""

    status: RunStatus
    stop_reason: StopReason | None = None
    error: Json | None = None
    state: StateSummary | None = None
    usage: Sequence[Json] = ()


@dataclass(frozen=True)
class Claim:
    """The right to make one attempt at a run."""

    run: Run
    actor: Principal
    title: str | None
    has_budget: bool  # whether the actor was held to one when the attempt began
    queued_at: datetime | None = None  # if it did not begin at its admission
    follows_crash: bool = False  # whether the attempt before it never recorded an end


@dataclass(frozen=True)
class Admission:
    """What has to be passed to the dispatcher once a run's admission has committed."""

    run: Run
    displaced: list[Run]  # the earlier runs that its strategy asked to stop
    claim: Claim | None  # On an idle thread the run begins at once, which saves a transaction.


def admit(
    db: Connection,
    actor: Principal,
    run: Run,
    create_as: Visibility | None,
    limits: LimitSettings,
    *,
    may_answer: bool = False,
) -> Admission:
    """Stores a new run, at the back of its thread's queue. Raises if the thread or a limit rules it out."""
    lock_limits(db, run.actor_id)
    if create_as:
        thread = threads.create(
            db, run.owner_id, run.thread_id, run.metadata, reuse=True, visibility=create_as
        )
    else:
        thread = threads.get(db, run.owner_id, run.thread_id, lock=True)
    is_busy, stopped = thread.status is ThreadStatus.BUSY, []
    if is_busy:
        _require_room_on(db, thread, run)
    else:
        _require_something_to_do(thread, run)
    if run.multitask_strategy in ("interrupt", "rollback"):
        reason = StopReason(run.multitask_strategy)
        stopped = [_stop(db, earlier, reason) for earlier in runs.active(db, thread.thread_id)]
    run = replace(run, position=thread.run_count + 1)
    begins = not (is_busy or run.due_at)
    if begins:
        run = replace(run, status=RunStatus.RUNNING, attempt=1, started_at=run.created_at)
    elif may_answer:
        run = replace(run, seen_interrupts=thread.open_interrupt_ids)
    require_room(db, run.actor_id, run.status, limits)
    held_to = budgets_of(db, run.actor_id, limits)
    require_budgets(db, run.actor_id, held_to)
    runs.insert(db, run)
    _note_on_thread(db, thread, run)
    return Admission(run, stopped, Claim(run, actor, thread.title, bool(held_to)) if begins else None)


def _note_on_thread(db: Connection, thread: Thread, run: Run) -> None:
    metadata = thread.metadata | {"graph_id": run.graph_id, "assistant_id": run.assistant_id}
    queued = {} if run.due_at else {"status": ThreadStatus.BUSY, "graph_id": run.graph_id}
    threads.update(db, thread, run_count=run.position, metadata=metadata, **queued)


def _require_room_on(db: Connection, thread: Thread, run: Run) -> None:
    request = RunRequest.of(run)
    if run.multitask_strategy == "reject":
        raise ConflictError(
            f"Thread '{thread.thread_id}' already has a run. Wait for it, cancel it, "
            "or set multitask_strategy to enqueue, interrupt or rollback."
        ).coded("thread_busy")
    if (
        run.multitask_strategy == "enqueue"
        and request.resumes
        and not request.answered_ids
        and any(RunRequest.of(earlier).resumes for earlier in runs.active(db, run.thread_id))
    ):
        # Queued, a double click would answer the next question too.
        raise ConflictError("command.resume: the thread is already being resumed.").coded("already_answered")


def release(db: Connection, run: Run) -> Run | None:
    """Puts a delayed run at the back of its thread's queue, unless it has ended meanwhile."""
    thread = threads.lock_by_id(db, run.thread_id)
    waiting = next((found for found in runs.active(db, run.thread_id) if found.run_id == run.run_id), None)
    if thread and waiting and waiting.due_at:
        waiting = runs.update(db, waiting, due_at=None, position=thread.run_count + 1)
        _note_on_thread(db, thread, waiting)
    return waiting


def _require_something_to_do(thread: Thread, run: Run) -> None:
    request, open_ids = RunRequest.of(run), thread.open_interrupt_ids
    if run.is_unattended and thread.paused:
        raise ConflictError(f"Thread '{thread.thread_id}' is waiting for a person's answer.")
    if thread.graph_id is None and request.input is None and (request.resumes or not request.command):
        raise InvalidInputError("input", "a thread's first run needs an input; there is nothing to resume")
    if not request.resumes or request.checkpoint_id:
        return
    if not thread.paused:
        raise ConflictError(
            f"command.resume: thread '{thread.thread_id}' is not waiting for an answer."
        ).coded("already_answered")
    if unknown := [id_ for id_ in request.answered_ids if id_ not in open_ids]:
        raise ConflictError(f"command.resume: the interrupt '{unknown[0]}' is not open.").coded(
            "already_answered"
        )
    if len(open_ids) > 1 and not request.answered_ids:
        raise InvalidInputError(
            "command.resume", f"answer by interrupt id, since these are open: {', '.join(open_ids)}"
        )


def claim(db: Connection, run: Run, limits: LimitSettings) -> Claim | None:
    """Begins an attempt. None if the run is over, is skipped, or does not have the turn.

    Raises LimitError while the actor has too many active runs. The caller then tries again.
    """
    lock_limits(db, run.actor_id)
    thread = threads.lock_by_id(db, run.thread_id)
    if thread is None or (head := runs.at_head(db, run)) is None:
        return None
    (run, others_wait), stop_reason = head, head[0].stop_reason
    if stop_reason in (StopReason.SHUTDOWN, StopReason.LOST_OWNERSHIP):
        stop_reason = None
    if stop_reason is None and not run.attempt and _must_yield_to_question(thread, run):
        _skip(db, thread, run, others_wait)
        return None
    if stop_reason is None and run.status is RunStatus.PENDING:
        # The runs of a disabled account are being cancelled, and have to begin in order to end.
        with suppress(ForbiddenError):
            require_room(db, run.actor_id, RunStatus.RUNNING, limits)
    begun = runs.update(
        db,
        run,
        status=RunStatus.RUNNING,
        attempt=run.attempt + 1,
        started_at=run.started_at or now(),
        stop_reason=stop_reason,
    )
    return replace(
        claim_of(db, begun), queued_at=run.updated_at, follows_crash=run.status is RunStatus.RUNNING
    )


def claim_of(db: Connection, run: Run) -> Claim:
    """Loads what the attempt needs that has already been begun on `run`."""
    actor = Principal.load(db, run.actor_id, run.actor_claims)
    return Claim(run, actor, threads.title_of(db, run.thread_id), bool(budgets.that_apply(db, run.actor_id)))


def _must_yield_to_question(thread: Thread, run: Run) -> bool:
    """Whether the run would answer or drop a question that its sender has not seen."""
    if run.is_unattended:
        return thread.paused
    # A message that stops the earlier run means to drop its question too.
    drops = run.multitask_strategy in ("interrupt", "rollback") and not RunRequest.of(run).resumes
    return run.was_sent_before(thread.open_interrupt_ids) and not drops


def _skip(db: Connection, thread: Thread, run: Run, others_wait: bool) -> None:
    """Ends a run unstarted, and gives the thread back to the assistant that asked the question."""
    _end(db, run, status=RunStatus.ERROR, error=_SKIPPED)
    if not others_wait and (asker := runs.latest(db, thread.thread_id)):
        metadata = thread.metadata | {"graph_id": asker.graph_id, "assistant_id": asker.assistant_id}
        thread = threads.update(db, thread, metadata=metadata, graph_id=asker.graph_id)
    _settle(db, thread, None, run_id=None, busy=others_wait, failed=False)


def _end(db: Connection, run: Run, **changes: Any) -> Run:
    """Gives a run its final status, and records the job for its webhook."""
    if run.kwargs.get("webhook"):
        jobs.add_for_run(db, WEBHOOK_JOB, run, {})
    return runs.update(db, run, **changes)


def cancel(
    db: Connection, owner_id: str, thread_id: str, run_id: str, reason: StopReason, why: str | None = None
) -> Run:
    """Asks a run to stop, or ends it at once if it has not had its turn."""
    threads.lock(db, thread_id)
    run = runs.get(db, owner_id, thread_id, run_id)
    if not run.status.is_active:
        if run.stop_reason in (reason, StopReason.ROLLBACK):
            return run
        raise ConflictError(
            f"Run '{run_id}' has already ended as {run.status}, so it cannot be cancelled."
        ).coded("run_ended")
    run = runs.update(db, run, cancel_reason=why) if why else run
    note_change(db, owner_id)
    return _ask_to_stop(db, run, reason) if runs.at_head(db, run) else _end_unstarted(db, run, reason)


def _stop(db: Connection, run: Run, reason: StopReason) -> Run:
    return _end_unstarted(db, run, reason) if run.due_at else _ask_to_stop(db, run, reason)


def _end_unstarted(db: Connection, run: Run, reason: StopReason) -> Run:
    """Ends a run that is delayed or behind another. It has touched nothing, so the thread's status stays."""
    if StopReason.ROLLBACK in (reason, run.stop_reason):
        return _end(db, run, status=RunStatus.ERROR, stop_reason=StopReason.ROLLBACK, error=ROLLED_BACK)
    return _end(db, run, status=RunStatus.INTERRUPTED, stop_reason=reason)


def _ask_to_stop(db: Connection, run: Run, reason: StopReason) -> Run:
    return run if run.stop_reason is StopReason.ROLLBACK else runs.update(db, run, stop_reason=reason)


def finish(db: Connection, attempt: Run, outcome: Outcome) -> Run | None:
    """Records how an attempt ended. None means that a rollback came in meanwhile, and must be done first."""
    thread = threads.lock_by_id(db, attempt.thread_id)
    head = runs.at_head(db, attempt)
    if not thread or not head or head[0].attempt != attempt.attempt:
        return replace(attempt, stop_reason=StopReason.LOST_OWNERSHIP)
    run, others_wait = head
    spent = combined_usage([*run.usage, *outcome.usage])
    is_suspended = outcome.status is RunStatus.PENDING
    owes_rollback = run.stop_reason is StopReason.ROLLBACK and outcome.stop_reason is not StopReason.ROLLBACK
    if owes_rollback and not is_suspended:
        return None
    usage.add_to_day(db, run.actor_id, outcome.usage)
    if is_suspended:
        return runs.update(
            db, run, status=outcome.status, stop_reason=run.stop_reason or outcome.stop_reason, usage=spent
        )
    failed = outcome.error is not None and outcome.error is not ROLLED_BACK
    _settle(db, thread, outcome.state, run_id=run.run_id, busy=others_wait, failed=failed)
    return _end(
        db,
        run,
        failed_after=_failed_after(db, thread, run) if failed else None,
        status=outcome.status,
        stop_reason=outcome.stop_reason,
        error=outcome.error,
        usage=spent,
        checkpoint_id=outcome.state.checkpoint_id if outcome.state else None,
    )


def _failed_after(db: Connection, thread: Thread, run: Run) -> str | None:
    """The id of the message at which a run failed. None if it failed before its input was stored."""
    last = messages.last(db, thread)
    is_its_turn = last and (last.run_id == run.run_id or RunRequest.of(run).input is None)
    return last.message_id if last and is_its_turn else None


def state_updated(db: Connection, thread_id: str, graph_id: str, state: StateSummary) -> None:
    """Brings a thread's row and message index up to date after an edit of its state."""
    if thread := threads.lock_by_id(db, thread_id):
        thread = threads.update(db, thread, graph_id=thread.graph_id or graph_id)
        _settle(db, thread, state, run_id=None, busy=thread.status is ThreadStatus.BUSY, failed=False)


def branch_entered(db: Connection, thread_id: str, branch: Branch, state: StateSummary) -> None:
    """Gives a thread back the transcript, pause, failure, assistant and title that a branch had."""
    if not (thread := threads.lock_by_id(db, thread_id)):
        return
    is_busy, ids = thread.status is ThreadStatus.BUSY, transcript.ids_of(state.messages)
    _settle(
        db, thread, state, run_id=None, busy=is_busy, failed=bool(runs.failed_after(db, thread_id, ids[-1:]))
    )
    changes: Json = {}
    if not is_busy and (last := messages.last(db, thread)) and (run := runs.by_id(db, last.run_id or "")):
        metadata = thread.metadata | {"graph_id": run.graph_id, "assistant_id": run.assistant_id}
        changes |= {"metadata": metadata, "graph_id": run.graph_id}
    # A title is made from the first message, unless the user gave it.
    if (
        branch.title
        and not branch.parent_id
        and TitleSource.USER not in (thread.title_source, branch.title_source)
    ):
        changes |= {"title": branch.title, "title_source": branch.title_source}
    threads.update(db, thread, **changes)


def _settle(
    db: Connection,
    thread: Thread,
    state: StateSummary | None,
    *,
    run_id: str | None,
    busy: bool,
    failed: bool,
) -> None:
    """Sets a thread's status, pause, title and message index from its newest state."""
    paused, interrupts, graph_id = thread.paused, thread.interrupts, thread.graph_id
    indexed = thread.indexed_checkpoint_id
    if state and not state.checkpoint_id and not busy:
        graph_id = None  # Its first run was rolled back.
    if state:
        transcript.reindex(db, thread, run_id, state.messages, state.left)
        at_breakpoint = paused if state.at_breakpoint is None else state.at_breakpoint
        paused, interrupts = bool(state.interrupts) or (at_breakpoint and state.has_next), state.interrupts
        indexed = state.checkpoint_id
    elif run_id:
        indexed = None  # The run's state could not be read, so it is not known how far it went.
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
        indexed_checkpoint_id=indexed,
        **_title(thread, state),
    )


def _title(thread: Thread, state: StateSummary | None) -> Json:
    if state and not state.messages and thread.title_source < TitleSource.USER:
        return {"title": state.title, "title_source": TitleSource.STATE}  # Its first turn was rolled back.
    return (
        {"title": state.title} if state and state.title and thread.title_source == TitleSource.STATE else {}
    )


def mark_deleted(db: Connection, seen: Thread) -> list[Run]:
    """Hides a thread, so that it takes no more runs. Returns those that it has, which are asked to stop."""
    thread = threads.lock_by_id(db, seen.thread_id)
    if thread is None or thread.owner_id != seen.owner_id:
        return []
    threads.update(db, thread, visibility=Visibility.DELETED)
    return [_stop(db, run, StopReason.INTERRUPT) for run in runs.active(db, thread.thread_id)]


def closing_events(run: Run) -> list[tuple[str, Json]]:
    """The last events of a run's stream. A rollback was asked for, so it is not sent as an error."""
    if run.status.is_active:
        return []
    if run.error and run.error.get("code") == ROLLED_BACK["code"]:
        return [("end", {"run_id": run.run_id, "status": "rollback"})]
    end: tuple[str, Json] = ("end", {"run_id": run.run_id, "status": run.status})
    return [("error", run.error), end] if run.error else [end]
