"""Assistants: a graph with a name and settings. A path takes an assistant's id or name, or a graph's name."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field

from sika.api.dependencies import THREAD_ID_PATTERN, Caller, Sika
from sika.api.responses import JsonResponse
from sika.api.routing import LangGraphRoute, LimitedRoute, new_router
from sika.api.schemas.common import MAX_INT, Body, Config, Limit, Offset, Options, Paging, selected, shown
from sika.api.schemas.recipients import RecipientsIn, RecipientsOut
from sika.storage.records import Assistant, Json

router = new_router("assistants", "/assistants", LangGraphRoute)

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


def _answer(assistant: Assistant) -> Response:
    return JsonResponse(shown(assistant, AssistantOut))


@router.post("", response_model=AssistantOut)
async def create_assistant(body: AssistantCreate, caller: Caller, sika: Sika) -> Response:
    return _answer(await sika.assistants.create(caller, body.model_dump(exclude_unset=True)))


@router.post("/search", response_model=list[AssistantOut])
async def search_assistants(body: AssistantSearch, caller: Caller, sika: Sika) -> Response:
    found = await sika.assistants.search(caller, body.model_dump(), body.page(more=1))
    more = {"X-Pagination-Next": str(body.offset + body.limit)} if len(found) > body.limit else None
    return JsonResponse(
        [selected(shown(a, AssistantOut), body.select) for a in found[: body.limit]], headers=more
    )


@router.post("/count")
async def count_assistants(body: AssistantFilter, caller: Caller, sika: Sika) -> int:
    return await sika.assistants.count(caller, body.model_dump())


@router.get("/{assistant_id}", response_model=AssistantOut)
async def get_assistant(assistant_id: str, caller: Caller, sika: Sika) -> Response:
    return _answer(await sika.assistants.get(caller, assistant_id))


@router.patch("/{assistant_id}", response_model=AssistantOut)
async def update_assistant(assistant_id: str, body: AssistantFields, caller: Caller, sika: Sika) -> Response:
    """Makes a new version."""
    return _answer(await sika.assistants.update(caller, assistant_id, body.model_dump(exclude_unset=True)))


@router.delete("/{assistant_id}", status_code=204)
async def delete_assistant(
    assistant_id: str, caller: Caller, sika: Sika, delete_threads: bool = False
) -> None:
    """Deletes the assistant. Its crons are paused."""
    await sika.assistants.delete(caller, assistant_id, with_threads=delete_threads)


@router.post("/{assistant_id}/versions", response_model=list[AssistantOut])
async def list_versions(assistant_id: str, body: VersionSearch, caller: Caller, sika: Sika) -> Response:
    """The assistant's versions, newest first."""
    found = await sika.assistants.versions(caller, assistant_id, body.metadata, body.limit, body.offset)
    return JsonResponse([shown(version, AssistantOut) for version in found])


@router.post("/{assistant_id}/latest", response_model=AssistantOut)
async def choose_version(assistant_id: str, body: VersionChoice, caller: Caller, sika: Sika) -> Response:
    return _answer(await sika.assistants.return_to(caller, assistant_id, body.version))


@router.get("/{assistant_id}/recipients")
async def get_assistant_recipients(assistant_id: str, caller: Caller, sika: Sika) -> RecipientsOut:
    return RecipientsOut.of(await sika.assistants.recipients(caller, assistant_id))


async def share_assistant(assistant_id: str, body: RecipientsIn, caller: Caller, sika: Sika) -> RecipientsOut:
    """They can use the assistant and read its options, but not change it."""
    return RecipientsOut.of(await sika.assistants.share(caller, assistant_id, body.emails, body.group_ids))


# It is no part of LangGraph's API, and a misspelt field that was ignored would end the sharing.
router.add_api_route(
    "/{assistant_id}/recipients", share_assistant, methods=["PUT"], route_class_override=LimitedRoute
)


@router.get("/{assistant_id}/graph")
async def get_graph(
    assistant_id: str,
    caller: Caller,
    sika: Sika,
    xray: Annotated[Annotated[int, Field(ge=0)] | bool, Query()] = False,
) -> Response:
    """`xray` draws the inside of subgraphs too, to a depth or all the way."""
    return JsonResponse(await sika.assistants.drawing(caller, assistant_id, xray))


@router.get("/{assistant_id}/schemas")
async def get_schemas(assistant_id: str, caller: Caller, sika: Sika) -> Response:
    return JsonResponse(await sika.assistants.schemas(caller, assistant_id))


@router.get("/{assistant_id}/subgraphs")
async def get_subgraphs(assistant_id: str, caller: Caller, sika: Sika, recurse: bool = False) -> Response:
    return JsonResponse(await sika.assistants.subgraphs(caller, assistant_id, None, recurse=recurse))


@router.get("/{assistant_id}/subgraphs/{namespace}")
async def get_subgraph(
    assistant_id: str, namespace: str, caller: Caller, sika: Sika, recurse: bool = False
) -> Response:
    return JsonResponse(await sika.assistants.subgraphs(caller, assistant_id, namespace, recurse=recurse))
