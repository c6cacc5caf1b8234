"""Assistants on the wire."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from sika.api.dependencies import THREAD_ID_PATTERN
from sika.api.schemas.common import MAX_INT, Body, Config, Limit, Offset, Options, Paging
from sika.storage.records import Json

SortField = Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"]


class AssistantFields(Body):
    graph_id: str | None = None
    name: str | None = Field(default=None, min_length=1, max_length=200)
    description: str | None = Field(default=None, max_length=2000)
    config: Config | None = None
    context: Options | None = None
    metadata: Json = Field(default={}, description="A change is merged into the metadata, key by key.")


class AssistantCreate(AssistantFields):
    graph_id: str
    assistant_id: str | None = Field(default=None, pattern=THREAD_ID_PATTERN)
    if_exists: Literal["raise", "do_nothing"] = "raise"


class AssistantFilter(Body):
    graph_id: str | None = None
    name: str | None = None
    metadata: Json | None = None


class AssistantSearch(AssistantFilter, Paging):
    sort_by: SortField = "created_at"
    select: list[Literal[SortField, "description", "config", "context", "metadata", "version"]] | None = None


class VersionSearch(Body):
    metadata: Json | None = None
    limit: Limit = 10
    offset: Offset = 0


class VersionChoice(Body):
    version: int = Field(ge=1, le=MAX_INT)


class AssistantOut(BaseModel):
    assistant_id: str
    graph_id: str
    name: str
    description: str | None
    config: Json
    context: Json
    metadata: Json
    version: int
    created_at: datetime
    updated_at: datetime
