"""Imports scheduled tasks as crons."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from sika.importer.agents import assistant_id_of
from sika.importer.context import Context
from sika.importer.fields import JsonColumn, Text, Time, derived_id
from sika.importer.report import LeftOutError, Outcome
from sika.importer.source import DEFAULT_USER
from sika.services.schedules import next_tick
from sika.storage import assistants, crons, threads
from sika.storage.records import Cron, Json, now

_OVER = ("completed", "failed", "cancelled")
_MINUTE = timedelta(minutes=1)


class _Task(BaseModel):
    id: str
    user_id: str | None = None
    thread_id: str | None = None
    context_mode: str | None = None
    assistant_id: str | None = None
    title: Text | None = None
    prompt: Text
    schedule_type: str
    schedule_spec: JsonColumn
    timezone: str
    status: str
    overlap_policy: str | None = None
    created_at: Time = None


def import_schedules(context: Context) -> None:
    for row in context.track(context.source.database.rows("scheduled_tasks"), description="schedules"):
        name = f"Schedule {row.get('id')} of {context.name_of(str(row.get('user_id') or DEFAULT_USER))}"
        context.report.attempt("schedules", name, partial(_import, context, row))


def _import(context: Context, row: Json, notes: list[str]) -> Outcome:
    task, target = _Task.model_validate(row), context.target
    if target.recorded(key := f"schedule {task.id}") is not None:
        return Outcome.EARLIER
    if task.status in _OVER:
        raise LeftOutError(f"it will not run again ({task.status})")
    owner_id = context.owner_of(task.user_id or DEFAULT_USER)
    assistant_id, thread_id = _assistant_of(context, task, owner_id), _thread_of(context, task, owner_id)
    schedule, only_at = _timing(task)
    cron = Cron(
        cron_id=derived_id("schedule", task.id),
        owner_id=owner_id,
        actor_id=owner_id,
        actor_claims=None,
        assistant_id=assistant_id,
        thread_id=thread_id,
        schedule=schedule,
        timezone=task.timezone,
        payload={
            "assistant_id": assistant_id,
            "input": {"messages": [{"role": "user", "content": task.prompt}]},
            "stream_mode": ["values"],
            "multitask_strategy": "reject" if task.overlap_policy == "skip" else None,
        },
        metadata={"title": task.title} if task.title else {},
        enabled=True,
        on_run_completed=None if thread_id else "keep",
        end_time=only_at and only_at + _MINUTE,
        next_run_date=None,
        created_at=task.created_at or now(),
        updated_at=now(),
    )
    due = next_tick(cron, now())
    if only_at and due != only_at:
        raise LeftOutError("it runs once, at a time that is past or more than a year away")
    is_on = task.status in ("enabled", "running")
    target.commit(
        key, lambda db: crons.add(db, replace(cron, enabled=is_on, next_run_date=due if is_on else None))
    )
    if is_on:
        notes.append(f"it is switched on, and is next due at {due:%Y-%m-%d %H:%M} UTC")
    return Outcome.IMPORTED


def _assistant_of(context: Context, task: _Task, owner_id: str) -> str:
    target = context.target
    found = assistant_id_of(context, task.user_id or DEFAULT_USER, task.assistant_id)
    if (
        found == target.lead_agent_id()
        or found in context.added
        or target.read(assistants.find, owner_id, found)
    ):
        return found
    raise LeftOutError(f"its agent {task.assistant_id} is not in Sika")


def _thread_of(context: Context, task: _Task, owner_id: str) -> str | None:
    if task.context_mode != "reuse_thread" or not (thread_id := task.thread_id):
        return None
    if context.added.get(thread_id) == owner_id or context.target.read(threads.find, owner_id, thread_id):
        return thread_id
    raise LeftOutError(f"its chat {thread_id} is not in Sika")


def _timing(task: _Task) -> tuple[str, datetime | None]:
    """Returns a cron expression. For a task that runs once it also returns the time, after which it ends."""
    if task.schedule_type == "cron":
        return " ".join(task.schedule_spec["cron"].split()), None
    if task.schedule_type != "once":
        raise LeftOutError(f"Sika has no schedules of the type `{task.schedule_type}`")
    time, zone = datetime.fromisoformat(task.schedule_spec["run_at"]), ZoneInfo(task.timezone)
    time = (time.astimezone(zone) if time.tzinfo else time.replace(tzinfo=zone)).replace(
        second=0, microsecond=0
    )
    return f"{time.minute} {time.hour} {time.day} {time.month} *", time.astimezone(UTC)
