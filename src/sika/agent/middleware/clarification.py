"""Lets the model pause the run with a question. `command.resume` or the next message answers it."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from langchain.tools import ToolRuntime, tool
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.types import Command, Interrupt, interrupt

from sika.agent.context import run_context
from sika.agent.messages import as_messages
from sika.agent.middleware.base import Offering
from sika.agent.tools.definitions import Unlisted

Kind = Literal["missing_info", "ambiguous_requirement", "approach_choice", "risk_confirmation", "suggestion"]


@tool
async def ask_clarification(
    question: str,
    runtime: ToolRuntime[Any, Any],
    clarification_type: Unlisted[Kind] = "missing_info",
    context: str | None = None,
    options: list[str] | None = None,
    fields: list[dict[str, Any]] | None = None,
) -> Command[Any]:
    """Ask the user, only for what they alone know or before a step that cannot be undone. `fields` (each \
a `name` and a `label`) make a form."""
    details = {"context": context, "options": options, "fields": fields}
    asked = {
        "type": "clarification",
        "question": question,
        "clarification_type": clarification_type,
        **details,
    }
    answer, typed = interrupt(asked), []
    if isinstance(answer, dict) and answer.keys() == {"text", "messages"}:
        answer, typed = answer["text"], [m for m in answer["messages"] if isinstance(m, HumanMessage)]
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    return Command(
        update={
            "messages": [ToolMessage(f"The user answered: {text}", tool_call_id=runtime.tool_call_id), *typed]
        }
    )


class Clarification(Offering):
    def __init__(self) -> None:
        super().__init__(ask_clarification)

    def is_offered(self) -> bool:
        run = run_context().run
        return not (run and run.is_unattended)


def is_clarification(question: Any) -> bool:
    return isinstance(question, dict) and question.get("type") == "clarification"


def as_answer(graph_input: dict[str, Any], interrupts: Sequence[Interrupt]) -> Command[Any] | None:
    """Makes a plain message the answer to the open questions. As new input it would drop the paused step."""
    messages = as_messages(graph_input.get("messages") or [])
    asked = [found.id for found in interrupts if is_clarification(found.value)]
    if not (
        messages and asked and len(asked) == len(interrupts) and all(m.type == "human" for m in messages)
    ):
        return None
    text = "\n\n".join(message.text for message in messages)
    # The message also joins the transcript as it was typed, after the last result.
    answers = {id_: {"text": text, "messages": messages if id_ == asked[-1] else []} for id_ in asked}
    return Command(
        resume=answers, update={key: value for key, value in graph_input.items() if key != "messages"}
    )
