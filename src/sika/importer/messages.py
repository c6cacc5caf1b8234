"""Turns DeerFlow's messages into the transcript that its user saw, as Sika stores one."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import TypeAdapter

from sika.agent.state import check_update
from sika.errors import SikaError
from sika.importer.fields import Time, storable
from sika.runtime import wire
from sika.storage.records import Json

# DeerFlow puts these before what the user typed, for the model.
_TAGS = "current_uploads|uploaded_files|slash_skill_activation"
_ADDED_BLOCKS = re.compile(rf"\A(?:\s*<({_TAGS})>.*?</\1>)+\s*", re.DOTALL)
_STARTS_WITH_TAG = re.compile(rf"\s*<(?:{_TAGS})>")
_HIDDEN_NAMES = ("summary", "loop_warning", "todo_reminder", "todo_completion_reminder")
_TIME: TypeAdapter[datetime | None] = TypeAdapter(Time)


@dataclass
class Turn:
    """A message and the replies to it. `run_id` and `sent_at` are what DeerFlow noted on the first."""

    run_id: str | None
    sent_at: datetime | None
    messages: list[AnyMessage] = field(default_factory=list)


def turns_of(stored: list[Any], notes: list[str]) -> list[Turn]:
    turns: list[Turn] = []
    for message_id, fields in _by_id(stored).items():
        try:
            converted = wire.plain(fields)
            messages = _converted(converted, message_id)
            check_update({"messages": messages}, "message", ())
        except (SikaError, ValueError, TypeError, KeyError, AttributeError):
            notes.append(f"message {message_id} is damaged, and is left")
            continue
        if messages and (not turns or isinstance(messages[0], HumanMessage)):
            extra = converted.get("additional_kwargs") or {}
            turns.append(Turn(str(extra.get("run_id")), _TIME.validate_python(extra.get("timestamp"))))
        if messages:
            turns[-1].messages += messages
    return turns


def is_leaked_title(title: str) -> bool:
    """Whether DeerFlow made a title from the block that it had put before the first message."""
    return bool(_STARTS_WITH_TAG.match(title))


def _by_id(stored: list[Any]) -> dict[str, Any]:
    """Drops hidden messages, and keeps each other one at its first place, in its last form."""
    found: dict[str, Any] = {}
    first_ids: dict[str, str] = {}
    for place, fields in enumerate(stored):
        if not (isinstance(fields, dict) and _is_hidden(fields)):
            given = fields.get("id") if isinstance(fields, dict) else None
            message_id = storable(str(given or f"imported-{place}"))
            # DeerFlow may give a message's id to a hidden reminder, and add this ending to the message's own.
            found[first_ids.setdefault(re.sub(r"(__user)+\Z", "", message_id), message_id)] = fields
    return found


def _is_hidden(fields: Json) -> bool:
    extra = fields.get("additional_kwargs")
    # An answer that was given in a question's form is hidden too, but it is the user's own.
    if isinstance(extra, dict) and extra.get("hide_from_ui") and "human_input_response" not in extra:
        return True
    return fields.get("name") in _HIDDEN_NAMES and fields.get("type") != "tool"


def _converted(fields: Json, message_id: str) -> list[AnyMessage]:
    content, extra = fields["content"], fields.get("additional_kwargs") or {}
    match fields.get("type") or fields["role"]:
        case "human" | "user":
            return _question(content, extra, message_id)
        case "ai" | "assistant" | "AIMessageChunk":
            return [_reply(fields, extra, message_id)]
        case "tool":
            details = {name: fields[name] for name in ("tool_call_id", "name", "status") if fields.get(name)}
            result = ToolMessage(content, id=message_id, **details)
            # DeerFlow shows this result as its question to the user. Sika would fold it away as a step.
            is_question = result.name == "ask_clarification" and result.status != "error"
            return [result, AIMessage(result.text, id=f"{message_id}-asked")] if is_question else [result]
        case "system":
            return [SystemMessage(content, id=message_id)]
    raise SikaError("unknown type of message")


def _question(content: Any, extra: Json, message_id: str) -> list[AnyMessage]:
    blocks = content if isinstance(content, list) else [content]
    texts = [b if isinstance(b, str) else b["text"] for b in blocks if _is_text(b)]
    if not isinstance(typed := extra.get("original_user_content"), str):
        typed = _ADDED_BLOCKS.sub("", "\n".join(texts))
    media = [block for block in blocks if not _is_text(block)]
    attached = [
        {name: file[name] for name in ("filename", "size", "path") if name in file}
        for file in extra.get("files") or ()
        if isinstance(file, dict)
    ]
    if not (typed or media or attached):
        return []
    said = [*([{"type": "text", "text": typed}] if typed else []), *media] if media else typed
    return [HumanMessage(said, id=message_id, additional_kwargs={"files": attached} if attached else {})]


def _is_text(block: Any) -> bool:
    return isinstance(block, str) or block["type"] == "text"


def _reply(fields: Json, extra: Json, message_id: str) -> AIMessage:
    metadata, reasoning = fields.get("response_metadata") or {}, extra.get("reasoning_content")
    return AIMessage(
        fields["content"],
        id=message_id,
        tool_calls=fields.get("tool_calls") or [],
        additional_kwargs={"reasoning_content": reasoning}
        if reasoning and isinstance(reasoning, str)
        else {},
        response_metadata={key: metadata[key] for key in ("model_name", "finish_reason") if key in metadata},
    )
