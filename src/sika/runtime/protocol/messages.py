"""Turns the pieces of a message into the protocol's content blocks."""

from collections.abc import Iterator

from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk
from langchain_core.messages.ai import add_ai_message_chunks

from sika.storage.records import Json


class MessageBlocks:
    """One message of a model, from its start to its finish."""

    def __init__(self, message_id: str) -> None:
        self.message_id = message_id
        self._chunks: list[AIMessageChunk] = []
        self._indexes: dict[object, int] = {}
        self._calls: dict[object, tuple[Json, int]] = {}
        self._texts: dict[str, list[str]] = {}

    def start(self) -> Json:
        return {"event": "message-start", "role": "ai", "id": self.message_id}

    def add(self, chunk: AIMessageChunk) -> Iterator[Json]:
        self._chunks.append(chunk)
        for kind, text in (("reasoning", _reasoning(chunk)), ("text", str(chunk.text))):
            if text:
                self._texts.setdefault(kind, []).append(text)
                yield from self._delta(kind, {"type": kind, kind: ""}, {"type": f"{kind}-delta", kind: text})
        for call in chunk.tool_call_chunks:
            yield from self._add_call(call)

    def finish(self) -> Iterator[Json]:
        whole = add_ai_message_chunks(*self._chunks)
        blocks: dict[object, Json] = {
            kind: {"type": kind, kind: "".join(parts)} for kind, parts in self._texts.items()
        }
        blocks |= {call["id"]: {**call} for call in (*whole.tool_calls, *whole.invalid_tool_calls)}
        for key, index in self._indexes.items():
            if key in blocks:
                yield {"event": "content-block-finish", "index": index, "content": blocks[key]}
        yield {"event": "message-finish", **({"usage": whole.usage_metadata} if whole.usage_metadata else {})}

    def _add_call(self, piece: ToolCallChunk) -> Iterator[Json]:
        slot = piece["id"] if piece["index"] is None else piece["index"]
        if piece["id"] or slot not in self._calls:
            self._calls[slot] = (
                {"type": "tool_call_chunk", "id": piece["id"], "name": piece["name"], "args": ""},
                0,
            )
            yield from self._open(piece["id"], {**self._calls[slot][0]})
        call, sent = self._calls[slot]
        call["args"] += piece["args"] or ""
        # Each delta repeats the arguments so far, so they are sent ever more rarely as they grow.
        if len(call["args"]) > sent * 1.25:
            self._calls[slot] = call, len(call["args"])
            yield from self._delta(call["id"], call, {"type": "block-delta", "fields": {**call}})

    def _open(self, key: object, content: Json) -> Iterator[Json]:
        if key not in self._indexes:
            self._indexes[key] = len(self._indexes)
            yield {"event": "content-block-start", "index": self._indexes[key], "content": content}

    def _delta(self, key: object, opening: Json, delta: Json) -> Iterator[Json]:
        yield from self._open(key, opening)
        yield {"event": "content-block-delta", "index": self._indexes[key], "delta": delta}


class Speaker:
    """A node. Clients follow one message of it at a time, and keep what was streamed over what is stored.

    So a message that it makes meanwhile waits for its turn, and if it ends first it comes with the values.
    """

    def __init__(self) -> None:
        self._current: MessageBlocks | None = None
        self._waiting: dict[str, list[AIMessageChunk]] = {}

    def add(self, message_id: str, chunk: AIMessageChunk) -> Iterator[Json]:
        is_last = chunk.chunk_position == "last"
        if self._current is None:
            self._current = MessageBlocks(message_id)
            yield self._current.start()
            if earlier := self._waiting.pop(message_id, None):
                chunk = add_ai_message_chunks(*earlier, chunk)
        if self._current.message_id == message_id:
            yield from self._current.add(chunk)
            yield from self.finish() if is_last else ()
        elif is_last:
            self._waiting.pop(message_id, None)
        else:
            self._waiting.setdefault(message_id, []).append(chunk)

    def finish(self, error: str | None = None) -> Iterator[Json]:
        current, self._current = self._current, None
        if current:
            yield from current.finish() if error is None else [{"event": "error", "message": error}]


def as_chunk(message: Json) -> AIMessageChunk | None:
    """A whole reply is its own last chunk. Messages of other kinds reach clients with the values."""
    if message["type"] == "ai":
        message = message | {"type": "AIMessageChunk", "chunk_position": "last"}
    return AIMessageChunk(**message) if message["type"] == "AIMessageChunk" else None


def _reasoning(chunk: AIMessage) -> str:
    return chunk.additional_kwargs.get("reasoning_content") or "".join(
        block.get("reasoning", "") for block in chunk.content_blocks if block["type"] == "reasoning"
    )
