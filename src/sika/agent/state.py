"""What the lead agent keeps for a thread."""

from collections.abc import Mapping
from typing import Annotated, Any, Required

from langchain.agents.middleware import AgentState
from langchain_core.messages import AnyMessage, convert_to_messages
from langgraph.channels.delta import DeltaChannel

# LangGraph gives messages stable ids before it stores them only for this very reducer.
from langgraph.pregel._messages import _messages_delta_reducer

from sika.errors import InvalidInputError

# A snapshot repeats the whole transcript, and a load replays every write since the last one.
_WRITES_PER_SNAPSHOT = 100


class ThreadState(AgentState[Any]):
    messages: Required[
        Annotated[
            list[AnyMessage], DeltaChannel(_messages_delta_reducer, snapshot_frequency=_WRITES_PER_SNAPSHOT)
        ]
    ]


def check_update(update: Any, field: str) -> None:
    """Refuse what the state cannot hold. Once stored, a bad write would fail every later load."""
    if not isinstance(update, Mapping):
        raise InvalidInputError(field, 'expected an object such as {"messages": [...]}')
    for key, value in update.items():
        if key != "messages":
            raise InvalidInputError(f"{field}.{key}", "the lead agent does not take this field")
        _check_messages(value, f"{field}.messages")


def _check_messages(messages: Any, field: str) -> None:
    for index, message in enumerate(messages if isinstance(messages, list) else [messages]):
        try:
            convert_to_messages([message])
        except Exception as error:
            raise InvalidInputError(
                f"{field}[{index}]",
                "expected a message with a `role` (user, assistant, system or tool) and text or a list of "
                "blocks as its `content`; a tool message also needs `tool_call_id`",
            ) from error
