"""Gives a result to each tool call that a run had started when it was cut short.

Without one the call would stay open: it would be asked about or made a second time, as if it had never run.
"""

from uuid import uuid4

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.constants import END
from langgraph.types import PregelTask, StateSnapshot

from sika.agent.messages import CANCELLED, open_calls, outcome_of, tool_error
from sika.agent.middleware.approval import edits_in, is_approval, with_edit
from sika.agent.middleware.delegation import messages_of_subagent, steps_in
from sika.runtime.runs.checkpoints import RunCheckpoints
from sika.runtime.threads.transcript import messages_in
from sika.storage import tool_calls
from sika.storage.database import Database


async def close_started_calls(checkpoints: RunCheckpoints, database: Database) -> bool:
    """Returns whether there were any. A call that waits for approval, or for its own question, stays open."""
    if not (started := await database.read(tool_calls.started_tasks, checkpoints.run.run_id)):
        return False
    snapshot = await checkpoints.snapshot()
    unfinished = [task for task in snapshot.tasks if not task.result]
    if not (stopped := [task for task in unfinished if task.id in started and not _asks_by_itself(task)]):
        if is_cut_short := not unfinished and _ends_in_stopped_call(snapshot):
            await _end_step(checkpoints)  # An earlier attempt stored the results, and then crashed.
        return is_cut_short
    # Read by its id, a checkpoint lacks the results of its own step, so its calls match its tasks.
    before = await checkpoints.snapshot(at=snapshot.config["configurable"]["checkpoint_id"])
    calls = dict(
        zip((task.id for task in before.tasks), open_calls(messages_in(before.values)) or (), strict=True)
    )
    for task in stopped:
        result = await _result_for(checkpoints, task, calls[task.id])
        await checkpoints.finish_task(snapshot, task.id, {"messages": [result]})
    if stopped == unfinished:
        await _end_step(checkpoints)
    return True


async def _end_step(checkpoints: RunCheckpoints) -> None:
    """Commits the results, and makes the model next, in case the user goes on.

    Unlike `close_step`, it writes under this run's id. Otherwise an attempt after a crash would take it that
    the run had stored nothing, and store its input again.
    """
    await checkpoints.update(None, END)
    await checkpoints.update({}, "tools")


def _ends_in_stopped_call(snapshot: StateSnapshot) -> bool:
    for message in reversed(messages_in(snapshot.values)):
        if not isinstance(message, ToolMessage):
            break
        if outcome_of(message) == "stopped":
            return True
    return False


def _asks_by_itself(task: PregelTask) -> bool:
    """A tool that calls `interrupt` is run again for each answer, so it is written to be repeated."""
    return any(not is_approval(asked.value) for asked in task.interrupts)


async def _result_for(checkpoints: RunCheckpoints, task: PregelTask, call: ToolCall) -> ToolMessage:
    command = checkpoints.request.command
    edits = edits_in(command and command.resume, task.interrupts)
    result = tool_error(call, CANCELLED, "stopped")
    result.id = str(uuid4())
    if call["name"] == "task":
        async with checkpoints.graph("threads.read") as graph:
            messages = await messages_of_subagent(graph, checkpoints.config(), task.id)
        result.artifact = {"steps": steps_in(messages, edits)}
    return with_edit(result, edits[call["id"]]) if call["id"] in edits else result
