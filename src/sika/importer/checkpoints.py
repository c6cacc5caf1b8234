"""Reads a chat from DeerFlow's checkpoints as plain values. No class that they name is imported or built."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from sika.errors import SikaError
from sika.importer.source import SourceDatabase
from sika.storage.records import Json

_OF_THREAD = "WHERE thread_id = ? AND checkpoint_ns = ''"


@dataclass(frozen=True)
class Checkpoint:
    checkpoint_id: str
    parent_id: str | None
    time: str
    values: Json


def newest(database: SourceDatabase, thread_id: str) -> Checkpoint | None:
    rows = database.rows("checkpoints", f"{_OF_THREAD} ORDER BY checkpoint_id DESC LIMIT 1", thread_id)
    return _checkpoint(rows[0]) if rows else None


def messages_at(database: SourceDatabase, thread_id: str, head: Checkpoint, notes: list[str]) -> list[Any]:
    """Returns a chat's messages up to `head`, after those that summaries took the place of.

    DeerFlow removes what it has summarized from the state, so that is found only in earlier checkpoints. A
    message may be in the list more than once, and then its last form counts.
    """
    reader = _Reader(database, thread_id)
    parts = [reader.messages(head)]
    summary = _summary_of(head, parts[0])
    with suppress(SikaError):  # A damaged earlier checkpoint is no reason to lose the rest.
        for earlier in reader.ancestors(head) if summary else ():
            if (before := _summary_of(earlier, earlier.values.get("messages") or [])) != summary:
                parts.append(reader.messages(earlier))
                if not (summary := before):
                    break
    if summary:
        notes.append("its first messages were summarized, and their checkpoints are gone or damaged")
    return [message for part in reversed(parts) for message in part]


@dataclass(frozen=True)
class _Reader:
    _database: SourceDatabase
    _thread_id: str

    def ancestors(self, checkpoint: Checkpoint) -> Iterator[Checkpoint]:
        """Yields the parent, its parent and so on. Other checkpoints are of answers that were replaced."""
        seen = {checkpoint.checkpoint_id}
        while (parent_id := checkpoint.parent_id) and parent_id not in seen:
            seen.add(parent_id)
            clause = f"{_OF_THREAD} AND checkpoint_id = ?"
            if not (rows := self._database.rows("checkpoints", clause, self._thread_id, parent_id)):
                return
            yield (checkpoint := _checkpoint(rows[0]))

    def messages(self, checkpoint: Checkpoint) -> list[Any]:
        """In DeerFlow's `delta` mode, most checkpoints hold only what was written since the last full one."""
        if "messages" in checkpoint.values:
            return list(checkpoint.values["messages"])
        ids, messages = [], []
        for earlier in self.ancestors(checkpoint):
            ids.append(earlier.checkpoint_id)
            if "messages" in earlier.values:
                messages = list(earlier.values["messages"])
                break
        clause = f"{_OF_THREAD} AND checkpoint_id = ? AND channel = 'messages' ORDER BY task_id, idx"
        for checkpoint_id in reversed(ids):
            for row in self._database.rows("writes", clause, self._thread_id, checkpoint_id):
                messages = _applied(messages, _decoded(row["type"], row["value"]))
        return messages


def _applied(messages: list[Any], write: Any) -> list[Any]:
    """Applies one write as LangGraph does: it adds, replaces or removes by id, or overwrites the list."""
    if isinstance(write, dict) and "content" not in write and write.keys() & {"value", "__overwrite__"}:
        return list(write.get("value") or write.get("__overwrite__") or ())
    by_id = {_id_of(message) or object(): message for message in messages}
    for message in write if isinstance(write, list) else [write]:
        if not (isinstance(message, dict) and message.get("type") == "remove"):
            by_id[_id_of(message) or object()] = message
        elif message["id"] == REMOVE_ALL_MESSAGES:
            by_id.clear()
        else:
            by_id.pop(message["id"], None)
    return [*by_id.values()]


def _id_of(message: Any) -> object:
    return message.get("id") if isinstance(message, dict) else None


def _summary_of(checkpoint: Checkpoint, messages: list[Any]) -> Any:
    """Finds the summary in force. Older versions of DeerFlow keep it as a message."""
    named = (m.get("content") for m in messages if isinstance(m, dict) and m.get("name") == "summary")
    return checkpoint.values.get("summary_text") or next(named, None)


def _checkpoint(row: Json) -> Checkpoint:
    saved = _decoded(row["type"], row["checkpoint"])
    if not (isinstance(saved, dict) and isinstance(values := saved.get("channel_values"), dict)):
        raise SikaError("a checkpoint is damaged")
    return Checkpoint(row["checkpoint_id"], row["parent_checkpoint_id"], str(saved.get("ts")), values)


def _decoded(kind: str, data: bytes) -> Any:
    if kind != "msgpack":
        raise SikaError(f"a checkpoint is stored as {kind}, and only msgpack is read")
    try:
        return _unpacked(data)
    except (ValueError, TypeError):
        raise SikaError("a checkpoint is damaged") from None


def _unpacked(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_fields_of, option=ormsgpack.OPT_NON_STR_KEYS)


def _fields_of(code: int, data: bytes) -> Any:
    """LangGraph stores an object as its module, its class and its fields. This keeps the fields alone."""
    stored = _unpacked(data)
    return stored[2] if code != EXT_DELTA_SNAPSHOT and len(stored) > 2 else stored
