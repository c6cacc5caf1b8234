"""The call to the model itself, at the centre of the middleware."""

import json
from collections.abc import Sequence
from typing import Any

import orjson
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    InvalidToolCall,
    message_chunk_to_message,
)
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import Runnable
from langgraph.errors import GraphBubbleUp
from langgraph.graph.message import push_message

from sika.config.settings import ModelSettings
from sika.errors import LimitError
from sika.models.failures import ModelCallError


async def stream_reply(
    model: Runnable[Any, Any], messages: Sequence[BaseMessage], settings: ModelSettings
) -> AIMessage:
    chunks: list[Any] = []
    try:
        async for chunk in model.astream(messages):
            chunks.append(chunk)
    except (GraphBubbleUp, LimitError):
        raise
    except Exception as error:
        raise ModelCallError(settings, error, streamed=_assemble(chunks) if chunks else None) from error
    return _assemble(chunks)


def announce(reply: BaseMessage, text: str) -> None:
    """Stream `text` as the last piece of `reply`."""
    push_message(AIMessageChunk(content=text, id=reply.id, chunk_position="last"), state_key=None)


def _assemble(chunks: Sequence[AIMessage]) -> AIMessage:
    first, *rest = chunks
    if not isinstance(first, AIMessageChunk):
        return first
    whole = add_ai_message_chunks(first, *(chunk for chunk in rest if isinstance(chunk, AIMessageChunk)))
    reply = message_chunk_to_message(whole)
    assert isinstance(reply, AIMessage)
    if not whole.tool_call_chunks:
        return reply
    # LangChain closes arguments that were cut off, which would turn `rm -r /a/b` into `rm -r /a`.
    reply.tool_calls, reply.invalid_tool_calls = [], []
    for raw in whole.tool_call_chunks:
        if isinstance(arguments := _parse(raw["args"]), dict):
            reply.tool_calls.append(
                {"name": raw["name"] or "", "args": arguments, "id": raw["id"], "type": "tool_call"}
            )
        else:
            reply.invalid_tool_calls.append(
                InvalidToolCall(
                    name=raw["name"], args=raw["args"], id=raw["id"], error=None, type="invalid_tool_call"
                )
            )
    return reply


def _parse(arguments: str | None) -> object:
    try:
        # Not strict, because models put raw line breaks into strings.
        parsed = json.loads((arguments or "").strip() or "{}", strict=False)
        orjson.dumps(parsed)  # Fails for what could not be stored, such as half a surrogate pair.
    except (ValueError, TypeError, RecursionError):
        return None
    return parsed
