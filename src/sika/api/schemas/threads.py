"""Threads, their state and their messages on the wire."""

from datetime import datetime
from typing import Annotated, Any, Literal

from langgraph.types import StateUpdate as GraphUpdate
from pydantic import BaseModel, BeforeValidator, Field, StringConstraints

from sika.api.dependencies import THREAD_ID_PATTERN
from sika.api.schemas.common import (
    MAX_PAGE,
    AnyListForm,
    Body,
    CheckpointAddress,
    Limit,
    Minutes,
    Paging,
    Patch,
)
from sika.runtime.runs.request import RunCommand
from sika.storage.records import MAX_TITLE_CHARS, Json, ThreadStatus

ThreadField = Literal[
    "thread_id", "title", "status", "metadata", "values", "interrupts", "created_at", "updated_at",
    "state_updated_at", "config", "context",
]  # fmt: skip
_STATE_FIELDS = "values(\\..+)?|next|tasks|checkpoint|metadata|created_at|parent_checkpoint|interrupts"
StateFields = Annotated[list[Annotated[str, StringConstraints(pattern=f"^({_STATE_FIELDS})$")]], AnyListForm]
ExtractPath = Annotated[
    str,
    StringConstraints(
        pattern=r"^(values|metadata|config|interrupts)(\.[^.\[\]]+|\[-?[0-9]{1,9}\])*$", max_length=500
    ),
]
FilterKey = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")]
FilterValue = (
    Annotated[int, Field(strict=True, ge=-(2**63), lt=2**63)] | bool | float | str | list[Any] | Json | None
)


class Ttl(Body):
    ttl: Minutes
    strategy: Literal["delete", "keep_latest"] = "delete"


class TtlChange(Patch):
    ttl: Minutes | None = Field(description="Null keeps the thread for good.")
    strategy: Annotated[
        Literal["delete", "keep_latest"], BeforeValidator(lambda given: "delete" if given is None else given)
    ] = "delete"


class StepUpdate(Body):
    values: Any = None
    command: RunCommand | None = None
    as_node: str

    def for_graph(self) -> GraphUpdate:
        values: Any = self.command.for_graph() if self.command else self.values
        return GraphUpdate(values, self.as_node)


class Superstep(Body):
    updates: list[StepUpdate] = Field(min_length=1, max_length=MAX_PAGE)


class ThreadCreate(Body):
    thread_id: str | None = Field(default=None, pattern=THREAD_ID_PATTERN)
    assistant_id: str | None = None
    metadata: Json = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"
    ttl: Ttl | None = None
    supersteps: list[Superstep] = Field(default=[], max_length=MAX_PAGE)


class ThreadPatch(Body):
    metadata: Json = Field(default={}, description="Merged into the thread's metadata, key by key.")
    title: str | None = Field(default=None, min_length=1, max_length=MAX_TITLE_CHARS)
    ttl: TtlChange | None = None


class ThreadFilter(Body):
    metadata: Json | None = None
    values: Json | None = Field(default=None, description="This loads the state of each candidate.")
    status: ThreadStatus | None = None
    ids: list[str] | None = Field(default=None, max_length=MAX_PAGE)
    query: str | None = Field(default=None, max_length=MAX_TITLE_CHARS, description="Text in the title.")


class ThreadSearch(ThreadFilter, Paging):
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "updated_at"
    select: list[ThreadField] | None = Field(default=None, description="Leave `values` out for a quick list.")
    extract: dict[str, ExtractPath] = Field(default={}, max_length=10)


class ThreadPruning(Body):
    thread_ids: list[str] = Field(max_length=MAX_PAGE)
    strategy: Literal["delete", "keep_latest"] = "delete"


class ThreadOut(BaseModel):
    thread_id: str
    title: str | None
    status: ThreadStatus
    metadata: Json
    values: Any
    interrupts: Json
    created_at: datetime
    updated_at: datetime
    state_updated_at: datetime


class StateQuery(Body):
    checkpoint: CheckpointAddress = CheckpointAddress()
    subgraphs: bool = False
    select: StateFields = []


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
    select: StateFields = []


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
    error: Json | None = Field(description="That of the last run that failed right after this message.")
    created_at: datetime


class MessagePageOut(BaseModel):
    data: list[MessageOut]
    has_more: bool
    next_before_seq: int | None
