"""The store, which is private to each user."""

from typing import Annotated, Literal

from fastapi import Response
from pydantic import Field

from sika.api.dependencies import Caller, Sika
from sika.api.responses import JsonResponse
from sika.api.routing import LangGraphRoute, new_router
from sika.api.schemas.common import Body, Limit, Minutes, Offset
from sika.errors import NotFoundError
from sika.storage.records import Json

router = new_router("store", "/store", LangGraphRoute)

Namespace = Annotated[tuple[str, ...], Field(max_length=100)]


class ItemAddress(Body):
    namespace: Namespace
    key: str


class ItemIn(ItemAddress):
    value: Json
    index: list[str] | Literal[False] | None = None
    ttl: Minutes | None = None


class ItemSearch(Body):
    namespace_prefix: Namespace = ()
    filter: Json | None = None
    query: str | None = Field(default=None, description="Needs `store.index` in langgraph.json.")
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    prefix: Namespace = ()
    suffix: Namespace = ()
    max_depth: int | None = Field(default=None, ge=1)
    limit: Limit = 100
    offset: Offset = 0


@router.put("/items", status_code=204)
async def put_item(body: ItemIn, caller: Caller, sika: Sika) -> None:
    await sika.store.put(caller, body.model_dump())


@router.get("/items")
async def get_item(
    key: str, caller: Caller, sika: Sika, namespace: str = "", refresh_ttl: bool | None = None
) -> Response:
    """`namespace` has its labels joined with dots.

    A missing item is a 404, or null with `server.langgraph_defaults`.
    """
    address = {"namespace": tuple(namespace.split(".")) if namespace else (), "key": key}
    item = await sika.store.get(caller, address, refresh_ttl)
    if item is None and not sika.config.settings.server.langgraph_defaults:
        raise NotFoundError("Item", key)
    return JsonResponse(item and item.dict())


@router.delete("/items", status_code=204)
async def delete_item(body: ItemAddress, caller: Caller, sika: Sika) -> None:
    await sika.store.delete(caller, body.model_dump())


@router.post("/items/search")
async def search_items(body: ItemSearch, caller: Caller, sika: Sika) -> Response:
    """With a `query` the nearest come first, and otherwise the newest."""
    value = body.model_dump(exclude={"namespace_prefix"}) | {"namespace": body.namespace_prefix}
    return JsonResponse({"items": [item.dict() for item in await sika.store.search(caller, value)]})


@router.post("/namespaces")
async def list_namespaces(body: NamespaceSearch, caller: Caller, sika: Sika) -> Response:
    value = body.model_dump(exclude={"prefix"}) | {"namespace": body.prefix}
    return JsonResponse({"namespaces": await sika.store.namespaces(caller, value)})
