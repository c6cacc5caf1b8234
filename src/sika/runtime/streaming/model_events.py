"""Brings the tokens of a model's `stream_events(version="v3")` into LangGraph's `messages` mode."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

import orjson
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.utils.utils import LC_AUTO_PREFIX, LC_ID_PREFIX
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph.message import push_message

from sika.storage.records import Json

_WORDS = ("text", "reasoning")


@dataclass
class _Reply:
    message_id: str
    has_tokens: bool = False
    has_events: bool = False
    has_ended: bool = False


class ModelEventRelay(BaseCallbackHandler):
    """Streams such a call as chunks of one message. It has to come before LangGraph's own handler.

    That handler hears only of tokens. Some models report none in such a call, so their events are turned into
    chunks. The others report tokens with a new id for each, so each would be a message of its own.
    """

    run_inline = True
    ignore_chain = True
    ignore_chat_model = True  # or LangChain writes the whole request out as text, for `on_llm_start`

    def __init__(self) -> None:
        self._replies: dict[UUID, _Reply] = {}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(chunk, ChatGenerationChunk) and isinstance(piece := chunk.message, AIMessageChunk):
            is_named = not _is_made_up(piece.id)
            reply = self._reply(run_id, piece.id if is_named else None)
            reply.has_tokens, reply.has_ended = True, piece.chunk_position == "last"
            piece.id = piece.id if is_named else reply.message_id

    def on_stream_event(
        self, event: Any, *, run_id: UUID, tags: list[str] | None = None, **kwargs: Any
    ) -> None:
        reply = self._reply(run_id, event.get("id"))
        reply.has_events = True
        if TAG_NOSTREAM in (tags or ()) or reply.has_ended:
            return
        chunk = None
        if not reply.has_tokens:
            chunk = _as_chunk(event)
        elif event["event"] == "message-finish":
            chunk = AIMessageChunk(content="", chunk_position="last")
        if chunk is not None:
            chunk.id = reply.message_id
            push_message(chunk, state_key=None)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        """Gives the whole message the id that it was streamed under, or clients would show it twice."""
        if (reply := self._replies.pop(run_id, None)) and reply.has_events:
            match response.generations:
                case [[ChatGeneration(message=whole)]]:
                    whole.id = reply.message_id

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._replies.pop(run_id, None)

    def _reply(self, run_id: UUID, message_id: str | None) -> _Reply:
        if run_id not in self._replies:
            self._replies[run_id] = _Reply(message_id or f"{LC_ID_PREFIX}-{run_id}")
        return self._replies[run_id]


def _is_made_up(message_id: str | None) -> bool:
    """Whether an id is the random one that LangChain gives to a message that has none."""
    return not message_id or (
        message_id.startswith(LC_AUTO_PREFIX) and not message_id.startswith(LC_ID_PREFIX)
    )


def _as_chunk(event: Json) -> AIMessageChunk | None:
    """What an event adds to its message. Text and reasoning come in pieces, and any other block whole."""
    match event:
        case {"event": "content-block-delta", "delta": delta, "index": index}:
            kind = delta["type"].removesuffix("-delta")
            if kind in _WORDS:
                return AIMessageChunk(content=[{"type": kind, kind: delta[kind], "index": index}])
        case {"event": "content-block-finish", "content": block, "index": index}:
            if block["type"] in ("tool_call", "invalid_tool_call"):
                args = orjson.dumps(block["args"]).decode() if block["type"] == "tool_call" else block["args"]
                call = tool_call_chunk(name=block["name"], args=args, id=block["id"], index=index)
                return AIMessageChunk(content="", tool_call_chunks=[call])
            if block["type"] not in _WORDS:
                return AIMessageChunk(content=[block | {"index": index}])
        case {"event": "message-finish"}:
            counts = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
            return AIMessageChunk(
                content="",
                chunk_position="last",
                usage_metadata=counts | event["usage"] if event.get("usage") else None,
                response_metadata=event.get("metadata") or {},
            )
    return None
