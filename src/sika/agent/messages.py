"""Small operations on messages. None changes a message in place, since the state holds the same objects."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)

from sika.compat.langgraph import input_message_id

M = TypeVar("M", bound=BaseMessage)
# How a call ended. A result has it in its `response_metadata` where its `status` does not tell.
Outcome = Literal["done", "failed", "rejected", "stopped"]
CANCELLED = "The call was cancelled before it gave a result. It may have been partly carried out."


def last_human(messages: Sequence[AnyMessage]) -> int | None:
    """Finds where the current turn begins."""
    return next((i for i in range(len(messages) - 1, -1, -1) if isinstance(messages[i], HumanMessage)), None)


def text_of(message: BaseMessage) -> str:
    """Gives the same as `message.text`, without the copy that it makes. A long thread has many messages."""
    return content if isinstance(content := message.content, str) else message.text


def joined(first: str | list[Any], second: str | list[Any]) -> str | list[Any]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return [block for part in (first, second) if part for block in _blocks(part)]


def with_content(message: M, content: str | list[Any]) -> M:
    return message.model_copy(update={"content": content})


def as_messages(given: Any) -> list[BaseMessage]:
    """Reads the `messages` of an update, which may be one message or a list, in any of LangChain's forms."""
    return convert_to_messages(given if isinstance(given, list) else [given])


def with_ids(update: Any, run_id: str) -> Any:
    """Gives an input's messages the ids that LangGraph would, which spares it a pass over the whole thread.

    They are the same each time, so a second write adds nothing. An answer to a question may be stored by a
    task, in a step that then gets no checkpoint.
    """
    if not (isinstance(update, dict) and (given := update.get("messages"))):
        return update
    messages = as_messages(given)
    for place, message in enumerate(messages):
        message.id = message.id or input_message_id(run_id, "messages", place)
    return update | {"messages": messages}


def tool_error(call: ToolCall, text: str, outcome: Outcome | None = None) -> ToolMessage:
    details = {"outcome": outcome} if outcome else {}
    return ToolMessage(
        text, tool_call_id=call["id"], name=call["name"], status="error", response_metadata=details
    )


def outcome_of(result: ToolMessage) -> Outcome:
    outcome: Outcome = result.response_metadata.get(
        "outcome", "failed" if result.status == "error" else "done"
    )
    return outcome


def open_calls(messages: Sequence[BaseMessage]) -> list[ToolCall] | None:
    """The last reply's calls that have no result, in the order of their tasks. None if it made no calls."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage) and message.tool_calls:
            calls = [call for call in message.tool_calls if call["id"] not in answered]
            # A question goes last, since the user's reply follows its result in the transcript.
            return sorted(calls, key=lambda call: call["name"] == "ask_clarification")
        else:
            break
    return None


def shortened(text: str, limit: int) -> str:
    """Cuts the middle out of a long text. Output tends to say what matters at its start and its end."""
    if len(text) <= limit:
        return text
    head, tail = limit * 2 // 3, max(1, limit // 3)
    return f"{text[:head]}\n[{len(text) - head - tail} characters left out]\n{text[-tail:]}"


def _blocks(content: str | list[Any]) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
