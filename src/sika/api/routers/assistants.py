"""Assistants: a graph with a name and settings."""

from datetime import datetime
from typing import Literal

from fastapi import Response
from pydantic import BaseModel

from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import Body, Limit, Offset, SortOrder, selected, shown
from sika.api.services import Caller, Sika
from sika.storage import assistants, rows
from sika.storage.records import Assistant, Json

router = new_router("assistants", "/assistants")

SortField = Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"]


class AssistantSearch(Body):
    graph_id: str | None = None
    name: str | None = None
    metadata: Json | None = None
    limit: Limit = 10
    offset: Offset = 0
    sort_by: SortField = "created_at"
    sort_order: SortOrder = "desc"
    select: list[Literal[SortField, "description", "config", "context", "metadata", "version"]] | None = None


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


@router.post("/search", response_model=list[AssistantOut])
async def search_assistants(body: AssistantSearch, user: Caller, sika: Sika) -> Response:
    found = await sika.database.read(
        rows.page_as,
        Assistant,
        assistants.matching(user.user_id, graph_id=body.graph_id, name=body.name, metadata=body.metadata),
        rows.Page(body.sort_by, body.sort_order == "desc", body.limit + 1, body.offset),
    )
    more = {"X-Pagination-Next": str(body.offset + body.limit)} if len(found) > body.limit else None
    return JsonResponse(
        [selected(shown(a, AssistantOut), body.select) for a in found[: body.limit]], headers=more
    )


@router.get("/{assistant_id}", response_model=AssistantOut)
async def get_assistant(assistant_id: str, user: Caller, sika: Sika) -> Response:
    """Takes an assistant's id, or a graph's name."""
    return JsonResponse(
        shown(await sika.database.read(assistants.get, user.user_id, assistant_id), AssistantOut)
    )
