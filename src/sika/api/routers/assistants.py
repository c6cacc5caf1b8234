"""Assistants: a graph with a name and settings. A path takes an assistant's id or name, or a graph's name."""

import asyncio
from dataclasses import replace
from typing import Annotated
from uuid import uuid4

from fastapi import Query, Response
from pydantic import Field
from sqlalchemy import Connection

from sika.agent.context import RunOptions
from sika.api.dependencies import Caller, Services, Sika
from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.assistants import (
    AssistantCreate,
    AssistantFields,
    AssistantFilter,
    AssistantOut,
    AssistantSearch,
    VersionChoice,
    VersionSearch,
)
from sika.api.schemas.common import MAX_INT, selected, shown
from sika.api.vetting import vetted_assistant
from sika.errors import InvalidInputError, NotFoundError
from sika.hosting.auth import as_owner
from sika.runtime import drawing
from sika.storage import assistants, sql, threads
from sika.storage.records import Assistant, Json, Thread, User

router = new_router("assistants", "/assistants")

_FIELDS = ("graph_id", "name", "description", "config", "context", "metadata")


def _answer(assistant: Assistant) -> Response:
    return JsonResponse(shown(assistant, AssistantOut))


def _changed(sika: Services, assistant: Assistant, value: Json) -> Assistant:
    changes = {name: value[name] for name in _FIELDS if name in value}
    assistant = replace(assistant, **changes | {"metadata": assistant.metadata | value["metadata"]})
    source = sika.graphs[assistant.graph_id]
    if options := assistant.config.get("configurable", {}) | assistant.context:
        source.check_options(options)
    return assistant


async def _matching(sika: Services, user: User, body: AssistantFilter) -> sql.Query:
    value = body.model_dump() | {"metadata": body.metadata or {}}
    reach = await sika.policy.ask(user, "assistants", "search", value)
    return assistants.matching(
        reach, graph_id=body.graph_id, name=body.name, metadata=body.metadata and value["metadata"]
    )


async def _readable(sika: Services, user: User, name: str) -> Assistant:
    return (await vetted_assistant(sika, user, name, "read", {}))[1]


@router.post("", response_model=AssistantOut)
async def create_assistant(body: AssistantCreate, user: Caller, sika: Sika) -> Response:
    assistant_id = body.assistant_id or str(uuid4())
    value = {"config": {}, "context": {}, "name": "Untitled"} | body.given() | {"assistant_id": assistant_id}
    await sika.policy.ask(user, "assistants", "create", value)
    new = _changed(sika, assistants.new(user.user_id, body.graph_id, "", assistant_id=assistant_id), value)

    def add(db: Connection) -> Assistant | None:
        if assistant_id in sika.graphs.sources:
            raise InvalidInputError(
                "assistant_id", "that is the name of a graph, which has its own assistant"
            )
        if (owner_id := assistants.owner_of(db, assistant_id)) and body.if_exists == "do_nothing":
            return None
        if owner_id not in (None, user.user_id) and not assistants.find(db, user.user_id, assistant_id):
            raise NotFoundError("Assistant", assistant_id)
        return assistants.add(db, new)

    added = await sika.database.write(add)
    return _answer(added or await _readable(sika, user, assistant_id))


@router.post("/search", response_model=list[AssistantOut])
async def search_assistants(body: AssistantSearch, user: Caller, sika: Sika) -> Response:
    found = await sika.database.read(
        sql.page_as, Assistant, await _matching(sika, user, body), body.page(more=1)
    )
    more = {"X-Pagination-Next": str(body.offset + body.limit)} if len(found) > body.limit else None
    return JsonResponse(
        [selected(shown(a, AssistantOut), body.select) for a in found[: body.limit]], headers=more
    )


@router.post("/count")
async def count_assistants(body: AssistantFilter, user: Caller, sika: Sika) -> int:
    return await sika.database.read(sql.count, await _matching(sika, user, body))


@router.get("/{assistant_id}", response_model=AssistantOut)
async def get_assistant(assistant_id: str, user: Caller, sika: Sika) -> Response:
    return _answer(await _readable(sika, user, assistant_id))


@router.patch("/{assistant_id}", response_model=AssistantOut)
async def update_assistant(assistant_id: str, body: AssistantFields, user: Caller, sika: Sika) -> Response:
    """Makes a new version."""
    user, found = await vetted_assistant(sika, user, assistant_id, "update", value := body.given())

    def update(db: Connection) -> Assistant:
        return assistants.revise(
            db, _changed(sika, assistants.get_own(db, user.user_id, found.assistant_id), value)
        )

    return _answer(await sika.database.write(update))


@router.delete("/{assistant_id}", status_code=204)
async def delete_assistant(assistant_id: str, user: Caller, sika: Sika, delete_threads: bool = False) -> None:
    """Its crons go with it."""
    owner, found = await vetted_assistant(sika, user, assistant_id, "delete", {})
    reach = await sika.policy.ask(user, "threads", "delete", {"thread_id": None}) if delete_threads else None
    await sika.database.write(
        lambda db: assistants.delete(db, assistants.get_own(db, owner.user_id, found.assistant_id))
    )
    if reach:
        query = threads.matching(reach, metadata={"assistant_id": found.assistant_id})
        for thread in await sika.database.read(
            sql.page_as, Thread, query, sql.Page("thread_id", False, MAX_INT, 0)
        ):
            await sika.remover.delete(as_owner(user, thread.owner_id), thread.thread_id)


@router.post("/{assistant_id}/versions", response_model=list[AssistantOut])
async def list_versions(assistant_id: str, body: VersionSearch, user: Caller, sika: Sika) -> Response:
    """Newest first."""
    assistant = await _readable(sika, user, assistant_id)
    found = await sika.database.read(
        assistants.versions_of, assistant, body.metadata, body.limit, body.offset
    )
    return JsonResponse([shown(version, AssistantOut) for version in found])


@router.post("/{assistant_id}/latest", response_model=AssistantOut)
async def choose_version(assistant_id: str, body: VersionChoice, user: Caller, sika: Sika) -> Response:
    user, found = await vetted_assistant(
        sika, user, assistant_id, "update", {"version": body.version, "metadata": {}}
    )

    def choose(db: Connection) -> Assistant:
        return assistants.return_to(
            db, assistants.get_own(db, user.user_id, found.assistant_id), body.version
        )

    return _answer(await sika.database.write(choose))


@router.get("/{assistant_id}/graph")
async def get_graph(
    assistant_id: str,
    user: Caller,
    sika: Sika,
    xray: Annotated[Annotated[int, Field(ge=0)] | bool, Query()] = False,
) -> Response:
    """`xray` draws the inside of subgraphs too, to a depth or all the way."""
    async with drawing.graph_of(sika.graphs, user, await _readable(sika, user, assistant_id)) as graph:
        return JsonResponse(await drawing.drawing(graph, xray))


@router.get("/{assistant_id}/schemas")
async def get_schemas(assistant_id: str, user: Caller, sika: Sika) -> Response:
    assistant = await _readable(sika, user, assistant_id)
    async with drawing.graph_of(sika.graphs, user, assistant) as graph:
        schemas = await asyncio.to_thread(drawing.schemas, graph, assistant.graph_id)
    if sika.graphs.is_built_in(assistant.graph_id):
        schemas |= dict.fromkeys(("config_schema", "context_schema"), RunOptions.model_json_schema())
    return JsonResponse(schemas)


@router.get("/{assistant_id}/subgraphs")
async def get_subgraphs(assistant_id: str, user: Caller, sika: Sika, recurse: bool = False) -> Response:
    return await get_subgraph(assistant_id, "", user, sika, recurse)


@router.get("/{assistant_id}/subgraphs/{namespace}")
async def get_subgraph(
    assistant_id: str, namespace: str, user: Caller, sika: Sika, recurse: bool = False
) -> Response:
    async with drawing.graph_of(sika.graphs, user, await _readable(sika, user, assistant_id)) as graph:
        return JsonResponse(
            await asyncio.to_thread(drawing.subgraphs, graph, namespace or None, recurse=recurse)
        )
