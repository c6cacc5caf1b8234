"""Keeps the message index equal to a thread's `messages`, through runs, forks and rollbacks."""

import zlib
from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid5

from langchain_core.messages import BaseMessage, convert_to_messages
from sqlalchemy import Connection

from sika.runtime import wire
from sika.storage import messages as index
from sika.storage.records import MAX_TITLE_CHARS, MessageRow, Thread, now


def messages_in(values: Any) -> list[BaseMessage]:
    found = values.get("messages") if isinstance(values, dict) else None
    return (
        [message for message in found if isinstance(message, BaseMessage)] if isinstance(found, list) else []
    )


def with_ids(update: Any, run_id: str) -> Any:
    """Its messages get the same ids each time, so that a second write of them adds nothing."""
    if not (isinstance(update, dict) and (given := update.get("messages"))):
        return update
    messages = convert_to_messages(given if isinstance(given, list) else [given])
    for place, message in enumerate(messages):
        message.id = message.id or str(uuid5(UUID(run_id), str(place)))
    return update | {"messages": messages}


def title_in(values: Any) -> str | None:
    title = values.get("title") if isinstance(values, dict) else None
    return title[:MAX_TITLE_CHARS] if isinstance(title, str) else None


def with_title(values: Any, title: str | None) -> Any:
    """A rename is kept on the thread's row, since a write to the state would race a run and erase a pause."""
    return values | {"title": title} if title and isinstance(values, dict) else values


def rows_from(
    thread: Thread, run_id: str | None, transcript: Sequence[BaseMessage], skip: int
) -> list[MessageRow]:
    return [
        MessageRow(
            thread_id=thread.thread_id,
            owner_id=thread.owner_id,
            seq=seq,
            run_id=run_id,
            fingerprint=_fingerprint(message),
            message_id=message.id or "",
            content=wire.plain(message),
            created_at=now(),
        )
        for seq, message in enumerate(transcript[skip:], start=skip + 1)
    ]


def reindex(db: Connection, thread: Thread, run_id: str | None, transcript: Sequence[BaseMessage]) -> None:
    stored = index.fingerprints(db, thread.thread_id)
    same = shared_length(stored, transcript)
    rows = rows_from(thread, run_id, transcript, skip=same)
    if same < len(stored):
        rows = index.cut_after(db, thread.thread_id, same, rows)
    index.append(db, rows)


def shared_length(stored: Sequence[int], transcript: Sequence[BaseMessage]) -> int:
    """How many messages at the start are in the index as they are now."""
    differences = (
        i for i, pair in enumerate(zip(stored, transcript, strict=False)) if pair[0] != _fingerprint(pair[1])
    )
    return next(differences, min(len(stored), len(transcript)))


def _fingerprint(message: BaseMessage) -> int:
    fields = message.__dict__
    return zlib.crc32(
        wire.encode((message.id, message.content, message.additional_kwargs, fields.get("tool_calls")))
    )
