"""Keeps the message index equal to a thread's `messages`, through runs, forks and rollbacks."""

import zlib
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from sqlalchemy import Connection

from sika.runtime import wire
from sika.storage import messages as index
from sika.storage.records import MessageRow, Thread, now


def messages_in(values: Any) -> list[BaseMessage]:
    found = values.get("messages") if isinstance(values, dict) else None
    return (
        [message for message in found if isinstance(message, BaseMessage)] if isinstance(found, list) else []
    )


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
    same = 0
    while same < min(len(stored), len(transcript)) and stored[same] == _fingerprint(transcript[same]):
        same += 1
    rows = rows_from(thread, run_id, transcript, skip=same)
    if same < len(stored):
        rows = index.cut_after(db, thread.thread_id, same, rows)
    index.append(db, rows)


def _fingerprint(message: BaseMessage) -> int:
    fields = message.__dict__
    return zlib.crc32(
        wire.encode((message.id, message.content, message.additional_kwargs, fields.get("tool_calls")))
    )
