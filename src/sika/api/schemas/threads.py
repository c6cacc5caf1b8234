"""Threads, their state and their messages on the wire."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from sika.api.schemas.common import MAX_PAGE, Body, CheckpointAddress, Limit, Offset, SortOrder, Unsupported
from sika.api.services import THREAD_ID_PATTERN
from sika.storage.records import MAX_TITLE_CHARS, Json, ThreadStatus

ThreadField = Literal[
    "thread_id", "title", "status", "metadata", "values", "interrupts", "created_at", "updated_at"
]
FilterKey = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")]
FilterValue = (
    Annotated[int, Field(strict=True, ge=-(2**63), lt=2**63)] | bool | float | str | list[Any] | Json | None
)


class ThreadCreate(Body):
    thread_id: str | None = Field(default=None, pattern=THREAD_ID_PATTERN)
    assistant_id: str | None = None
    metadata: Json = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"
    ttl: Unsupported = None
    supersteps: Unsupported = None


class ThreadPatch(Body):
    metadata: Json = Field(default={}, description="Merged into the thread's metadata, key by key.")
    title: str | None = Field(default=None, min_length=1, max_length=MAX_TITLE_CHARS)
    ttl: Unsupported = None


class ThreadSearch(Body):
    metadata: Json | None = None
    status: ThreadStatus | None = None
    ids: list[str] | None = Field(default=None, max_length=MAX_PAGE)
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["thread_id", "status", "created_at", "updated_at"] = "updated_at"
    sort_order: SortOrder = "desc"
    select: list[ThreadField] | None = Field(default=None, description="Leave `values` out for a quick list.")
    values: Unsupported = None
    extract: Unsupported = None


class ThreadOut(BaseModel):
    thread_id: str
    title: str | None
    status: ThreadStatus
    metadata: Json
    values: Any
    interrupts: Json
    created_at: datetime
    updated_at: datetime


class StateQuery(Body):
    checkpoint: CheckpointAddress = CheckpointAddress()
    subgraphs: bool = False
    select: Unsupported = None


class StateUpdate(Body):
    values: Any = None
    as_node: str | None = None
    checkpoint: CheckpointAddress = CheckpointAddress()
    checkpoint_id: str | None = None


class HistoryQuery(Body):
    limit: Limit = 10
    before: CheckpointAddress = CheckpointAddress()
    metadata: dict[FilterKey, FilterValue] | None = Field(default=None, max_length=32)
    checkpoint: CheckpointAddress = CheckpointAddress()
    select: Unsupported = None


class StateOut(BaseModel):
    values: Any
    next: list[str]
    tasks: list[Json]
    interrupts: list[Json]
    metadata: Json
    created_at: datetime | None
    checkpoint: Json
    parent_checkpoint: Json | None
    checkpoint_id: str | None
    parent_checkpoint_id: str | None


class MessageOut(BaseModel):
    thread_id: str
    run_id: str | None
    seq: int
    event_type: str
    category: Literal["message"]
    content: Json
    metadata: Json
    feedback: Json | None
    created_at: datetime


class MessagePageOut(BaseModel):
    data: list[MessageOut]
    has_more: bool
    next_before_seq: int | None
