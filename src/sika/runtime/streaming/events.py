"""Events, encoded once for all of their readers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self
from uuid import uuid4

import orjson
from langchain_core.messages import BaseMessage

from sika.runtime import wire

Namespace = tuple[str, ...]

# A reader is handed about this much at a time, and so holds no more when it stops reading.
PIECE_BYTES = 256 * 1024
# Stands in an event's data for its messages. No JSON has this byte.
HOLE = b"\0"

_DATA = b"\ndata: "
_PLACEHOLDER = uuid4().hex
_OVERHEAD = 160
_POINTER = 8
# Fewer are not worth keeping apart.
_MIN_MESSAGES = 8


@dataclass(frozen=True, slots=True)
class Event:
    """A frame of server-sent events.

    Each `values` event repeats a thread's messages. Those are kept apart, so that events can share them.
    """

    event_id: int  # 0 for one that is made for a single reader
    mode: str
    outline: bytes  # the frame, with a HOLE if there are `messages`
    messages: Sequence[bytes] = ()

    @classmethod
    def of(
        cls,
        mode: str,
        data: Any,
        event_id: int = 0,
        namespace: Namespace = (),
        messages: Sequence[bytes] = (),
    ) -> Self:
        name, tail = "|".join((mode, *namespace)), b"\nid: %d\n\n" % event_id if event_id else b"\n\n"
        encoded = wire.encode(data)
        if messages:
            encoded = encoded.replace(f'"{_PLACEHOLDER}"'.encode(), HOLE, 1)
        return cls(event_id, mode, b"".join((b"event: ", name.encode(), _DATA, encoded, tail)), messages)

    @property
    def namespace(self) -> Namespace:
        return tuple(self.outline[: self.outline.index(_DATA)].decode().split("|")[1:])

    @property
    def outlined_data(self) -> bytes:
        start = self.outline.index(_DATA) + len(_DATA)
        return self.outline[start : self.outline.index(b"\n", start)]

    @property
    def encoded_data(self) -> bytes:
        outlined = self.outlined_data
        return outlined.replace(HOLE, b",".join(self.messages)) if self.messages else outlined

    @property
    def data(self) -> Any:
        return orjson.loads(self.encoded_data)

    @property
    def size(self) -> int:
        """The memory that it takes, but for its messages."""
        return len(self.outline) + _POINTER * len(self.messages) + _OVERHEAD

    @property
    def length(self) -> int:
        """The bytes of its frame."""
        return len(self.outline) + (sum(map(len, self.messages)) + len(self.messages) if self.messages else 0)

    def parts(self) -> Iterator[bytes]:
        """Yields its frame, in the parts that it is kept in."""
        if not self.messages:
            yield self.outline
            return
        before, _, after = self.outline.partition(HOLE)
        for message in self.messages:
            yield from (before, message)
            before = b","
        yield after


def in_pieces(events: Sequence[Event]) -> Iterator[bytes]:
    """Yields the frames of events, joined or cut to about PIECE_BYTES."""
    piece: list[bytes] = []
    size = 0
    for part in (part for event in events for part in event.parts()):
        for start in range(0, len(part), PIECE_BYTES):
            piece.append(part[start : start + PIECE_BYTES])
            if (size := size + len(piece[-1])) >= PIECE_BYTES:
                yield b"".join(piece)
                piece, size = [], 0
    if piece:
        yield b"".join(piece)


class MessageEncoder:
    """Takes the messages out of one state after another, and encodes each by itself."""

    def __init__(self, *, are_immutable: bool) -> None:
        """If a graph never changes a message in place, one that was seen before is not encoded again."""
        self._are_immutable = are_immutable
        self._seen: dict[
            int, tuple[BaseMessage, bytes]
        ] = {}  # The object is kept, so that its id stays its own.

    def split(self, values: Any) -> tuple[Any, Sequence[bytes]]:
        """Gives the arguments `data` and `messages` of `Event.of`."""
        messages = values.get("messages") if isinstance(values, dict) else None
        if not isinstance(messages, list) or len(messages) < _MIN_MESSAGES:
            return values, ()
        seen = self._seen
        pairs = [seen.get(id(message)) or (message, wire.encode(message)) for message in messages]
        if self._are_immutable:
            self._seen = dict(zip(map(id, messages), pairs, strict=True))
        return values | {"messages": [_PLACEHOLDER]}, [encoded for _, encoded in pairs]
