"""What the lead agent keeps for a thread, and what a client may write there."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NotRequired, Required, TypeVar

from langchain_core.messages import AnyMessage, convert_to_messages
from langgraph.channels.delta import DeltaChannel
from pydantic import StringConstraints, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from sika.compat.langgraph import messages_reducer
from sika.errors import InvalidInputError, spell_key
from sika.storage.records import MAX_TITLE_CHARS

T = TypeVar("T")

# A snapshot repeats the whole transcript, so none is asked for. LangGraph still takes one every 5,000 steps.
_WRITES_PER_SNAPSHOT = 10**9


class Todo(TypedDict):
    content: str
    status: Literal["pending", "in_progress", "completed"]


class Summary(TypedDict):
    text: str
    through: str  # the id of the last message that it stands for
    pinned: NotRequired[str | None]  # the id of the user's message whose turn it cut in two
    shortens_attachments: NotRequired[bool]  # when the skills that it covers are too long to keep
    replaces_all: NotRequired[bool]  # when nothing that it covers is sent beside it, such as a skill
    recap: NotRequired[str]  # what Sika adds to it, such as the uploaded files


class RequestContext(TypedDict):
    """What the model was sent beside the transcript, kept so that later requests send it again."""

    first_day: str  # in the system prompt
    day: str  # the latest that the model was told of
    notices: NotRequired[dict[str, str]]  # by message id
    cuts: NotRequired[dict[str, int]]  # by message id: the characters that a tool's result is cut to
    media_from: NotRequired[str]  # the id of a message before which the provider is sent no images


def add_messages(messages: list[AnyMessage], more: Any) -> list[AnyMessage]:
    return messages_reducer(messages, [more])


def _latest(old: T, new: T | None) -> T:
    """Keeps the newest value. Unlike a plain field, this lets the tools of one step each write it."""
    return old if new is None else new


def _union(old: list[str], new: list[str] | None) -> list[str]:
    return list(dict.fromkeys([*old, *(new or ())]))


def _merge(old: dict[str, T], new: dict[str, T]) -> dict[str, T]:
    return old | new if new else {}


class ThreadState(TypedDict):
    messages: Required[
        Annotated[list[AnyMessage], DeltaChannel(messages_reducer, snapshot_frequency=_WRITES_PER_SNAPSHOT)]
    ]
    title: NotRequired[str]
    thread_data: NotRequired[dict[str, str]]
    sandbox: NotRequired[Annotated[dict[str, str], _latest]]
    artifacts: NotRequired[Annotated[list[str], _union]]
    todos: NotRequired[Annotated[list[Todo], _latest]]
    viewed_images: NotRequired[Annotated[dict[str, dict[str, Any]], _merge]]
    uploaded_files: NotRequired[list[dict[str, Any]]]
    remembered: NotRequired[dict[str, int]]  # a checksum of each fact that the model has been told
    summary: NotRequired[Summary]
    request_context: NotRequired[RequestContext]


MAX_MESSAGES = 5000

_WRITABLE: dict[str, TypeAdapter[Any]] = {
    "title": TypeAdapter(Annotated[str, StringConstraints(min_length=1, max_length=MAX_TITLE_CHARS)]),
    "todos": TypeAdapter(list[Todo]),
    "artifacts": TypeAdapter(list[str]),
}


def check_update(update: Any, field: str, known: Collection[str]) -> None:
    """Refuses a bad write, which would fail every later load. `known` has an operator's fields too."""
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
