"""Vets what a client puts into the state. Once stored, a bad write would fail every later load."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

from langchain_core.messages import convert_to_messages
from pydantic import StringConstraints, TypeAdapter, ValidationError

from sika.agent.state import ThreadState, Todo
from sika.errors import InvalidInputError, spell_key
from sika.storage.records import MAX_TITLE_CHARS

MAX_MESSAGES = 5000

_WRITABLE: dict[str, TypeAdapter[Any]] = {
    "title": TypeAdapter(Annotated[str, StringConstraints(min_length=1, max_length=MAX_TITLE_CHARS)]),
    "todos": TypeAdapter(list[Todo]),
    "artifacts": TypeAdapter(list[str]),
}


def check_update(update: Any, field: str, known: Collection[str]) -> None:
    """`known` are all the state's fields, with those that an operator's middleware adds."""
    if not isinstance(update, Mapping):
        raise InvalidInputError(field, 'expected an object such as {"messages": [...]}')
    for key, value in update.items():
        if key == "messages":
            if isinstance(value, list) and len(value) > MAX_MESSAGES:
                raise InvalidInputError(f"{field}.messages", f"at most {MAX_MESSAGES} in one request")
            for index, message in enumerate(value if isinstance(value, list) else [value]):
                _check_message(message, f"{field}.messages[{index}]")
        elif key in _WRITABLE:
            try:
                _WRITABLE[key].validate_python(value)
            except ValidationError as error:
                first = error.errors()[0]
                raise InvalidInputError(spell_key((field, key, *first["loc"])), first["msg"]) from None
        elif key in ThreadState.__annotations__:
            raise InvalidInputError(f"{field}.{key}", "only the agent sets this field")
        elif key not in known:
            raise InvalidInputError(f"{field}.{key}", "the lead agent has no such field")


def _check_message(given: Any, field: str) -> None:
    try:
        (message,) = convert_to_messages([given])
    except Exception as error:
        raise InvalidInputError(
            field,
            "expected a message with a `role` (user, assistant, system or tool) and text or a list of "
            "blocks as its `content`; a tool message also needs `tool_call_id`",
        ) from error
    for index, block in enumerate(message.content if isinstance(message.content, list) else ()):
        if isinstance(block, dict):
            kind = block.get("type")
            if not isinstance(kind, str) or (kind == "text" and not isinstance(block.get("text"), str)):
                raise InvalidInputError(
                    f"{field}.content[{index}]", "a block needs a `type`, and a text block its `text`"
                )
