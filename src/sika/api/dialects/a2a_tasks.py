"""Runs and their results as A2A's tasks and events."""

from collections.abc import Iterator
from datetime import datetime

from a2a.helpers import new_data_part, new_message, new_text_part
from a2a.types import (
    Artifact,
    Part,
    Task,
    TaskArtifactUpdateEvent,
    TaskState,
    TaskStatus,
    TaskStatusUpdateEvent,
)

from sika.api.dialects.agents import Result, State
from sika.storage.records import Run, RunStatus, now

# In the metadata of a run that answers a question: the id of its task's first run.
TASK_KEY = "a2a_task_id"

_STATES: dict[State, TaskState] = {
    "completed": TaskState.TASK_STATE_COMPLETED,
    "input_required": TaskState.TASK_STATE_INPUT_REQUIRED,
    "failed": TaskState.TASK_STATE_FAILED,
    "canceled": TaskState.TASK_STATE_CANCELED,
}


def task_id_of(run: Run) -> str:
    return str(run.metadata.get(TASK_KEY, run.run_id))


def working(run: Run) -> Task:
    state = (
        TaskState.TASK_STATE_SUBMITTED if run.status is RunStatus.PENDING else TaskState.TASK_STATE_WORKING
    )
    return Task(id=task_id_of(run), context_id=run.thread_id, status=_status(run, state, run.updated_at))


def ended(result: Result, *, is_open: bool) -> Task:
    run = result.reply.run
    answer = [_answer(run, result.answer)] if result.answer else []
    status = _final_status(result)
    if result.state == "input_required" and not is_open:
        status = _status(run, TaskState.TASK_STATE_COMPLETED, run.updated_at)
    return Task(
        id=task_id_of(run), context_id=run.thread_id, status=status, artifacts=[*answer, *_others(result)]
    )


def step(run: Run, tool: str) -> TaskStatusUpdateEvent:
    return _status_update(
        run, _status(run, TaskState.TASK_STATE_WORKING, now(), new_text_part(f"Using {tool}"))
    )


def text_update(run: Run, text: str, *, append: bool, is_last: bool = False) -> TaskArtifactUpdateEvent:
    return _artifact_update(run, _answer(run, text), append=append, is_last=is_last)


def closing(
    result: Result, streamed: str | None
) -> Iterator[TaskArtifactUpdateEvent | TaskStatusUpdateEvent]:
    """Ends a stream. If what was streamed is not how the stored answer begins, that takes its place."""
    run = result.reply.run
    if streamed is not None and result.answer.startswith(streamed):
        yield text_update(run, result.answer.removeprefix(streamed), append=True, is_last=True)
    elif streamed is not None or result.answer:
        yield text_update(run, result.answer, append=False, is_last=True)
    for artifact in _others(result):
        yield _artifact_update(run, artifact, append=False, is_last=True)
    yield _status_update(run, _final_status(result))


def _answer(run: Run, text: str) -> Artifact:
    return Artifact(artifact_id=run.run_id, name="answer", parts=[new_text_part(text)])


def _others(result: Result) -> Iterator[Artifact]:
    run_id = result.reply.run.run_id
    for at, link in enumerate(result.links):
        part = Part(url=link.url, filename=link.name, media_type=link.media_type)
        yield Artifact(artifact_id=f"{run_id}-{at}", name=link.name, parts=[part])
    if result.output is not None and result.state == "completed":
        yield Artifact(artifact_id=f"{run_id}-output", name="output", parts=[new_data_part(result.output)])


def _final_status(result: Result) -> TaskStatus:
    run = result.reply.run
    texts = [result.notes, run.error["message"] if run.error else ""]
    parts = [new_text_part(text) for text in texts if text]
    if result.questions:
        parts.append(new_data_part({"questions": result.questions}))
    return _status(run, _STATES[result.state], run.updated_at, *parts)


def _status(run: Run, state: TaskState, at: datetime, *parts: Part) -> TaskStatus:
    message = new_message([*parts], run.thread_id, task_id_of(run)) if parts else None
    return TaskStatus(state=state, timestamp=at, message=message)


def _status_update(run: Run, status: TaskStatus) -> TaskStatusUpdateEvent:
    return TaskStatusUpdateEvent(task_id=task_id_of(run), context_id=run.thread_id, status=status)


def _artifact_update(run: Run, artifact: Artifact, *, append: bool, is_last: bool) -> TaskArtifactUpdateEvent:
    return TaskArtifactUpdateEvent(
        task_id=task_id_of(run),
        context_id=run.thread_id,
        artifact=artifact,
        append=append,
        last_chunk=is_last,
    )
