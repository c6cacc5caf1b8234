"""In plan mode, gives the model a list of steps that the user can watch."""

import json
from collections.abc import Sequence
from typing import Any

from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AnyMessage, ToolMessage
from langgraph.types import Command

from sika.agent.context import run_context
from sika.agent.middleware.base import Offering
from sika.agent.state import ThreadState, Todo


@tool
async def write_todos(todos: list[Todo], runtime: ToolRuntime[Any, Any]) -> Command[Any]:
    """Replace the whole todo list, which the user sees."""
    left = sum(todo["status"] != "completed" for todo in todos)
    saved = ToolMessage(f"Saved. {left} of {len(todos)} steps remain.", tool_call_id=runtime.tool_call_id)
    return Command(update={"todos": todos, "messages": [saved]})


class TodoList(Offering):
    advice = (
        "# Planning\n"
        "For a task of several steps, first write them down with write_todos. Mark a step in_progress when "
        "you begin it and completed once it is done, and change the list when the plan changes. Before your "
        "final answer, finish every step or say why you could not."
    )

    def __init__(self) -> None:
        super().__init__(write_todos)

    def is_offered(self) -> bool:
        return run_context().options.is_plan_mode is True

    async def recap(self, state: ThreadState, summarized: Sequence[AnyMessage]) -> str | None:
        todos = state.get("todos")
        return f"The todo list so far: {json.dumps(todos, ensure_ascii=False)}" if todos else None
