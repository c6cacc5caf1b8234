"""The store, which is private to each user."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from fastapi import Response
from langgraph.store.base import NOT_PROVIDED
from pydantic import Field

from sika.api.dependencies import Caller, Services, Sika
from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import Body, Limit, Minutes, Offset
from sika.errors import InvalidInputError, NotFoundError
from sika.hosting.auth import Action
from sika.storage.records import Json, User

router = new_router("store", "/store")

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


async def _vetted(sika: Services, user: User, action: Action, value: Json) -> tuple[tuple[str, ...], Json]:
    """The namespace, and the rest, as the handler leaves them."""
    await sika.policy.ask(user, "store", action, value)
    return tuple(value.pop("namespace") or ()), value


@contextmanager
def _refusing() -> Iterator[None]:
    """The store checks labels and filter operators."""
    try:
        yield
    except ValueError as error:
        raise InvalidInputError("namespace" if "amespace" in str(error) else "filter", str(error)) from error


@router.put("/items", status_code=204)
async def put_item(body: ItemIn, user: Caller, sika: Sika) -> None:
    namespace, item = await _vetted(sika, user, "put", body.model_dump())
    with _refusing():
        await sika.stores.of(user.user_id).aput(
            namespace, item["key"], item["value"], item["index"], ttl=item["ttl"] or NOT_PROVIDED
        )


@router.get("/items")
async def get_item(
    key: str, user: Caller, sika: Sika, namespace: str = "", refresh_ttl: bool | None = None
) -> Response:
    """`namespace` has its labels joined with dots."""
    labels, address = await _vetted(
        sika, user, "get", {"namespace": tuple(namespace.split(".")) if namespace else (), "key": key}
    )
    with _refusing():
        item = await sika.stores.of(user.user_id).aget(labels, address["key"], refresh_ttl=refresh_ttl)
    if item is None:
        raise NotFoundError("Item", key)
    return JsonResponse(item.dict())


@router.delete("/items", status_code=204)
async def delete_item(body: ItemAddress, user: Caller, sika: Sika) -> None:
    namespace, address = await _vetted(sika, user, "delete", body.model_dump())
    with _refusing():
        await sika.stores.of(user.user_id).adelete(namespace, address["key"])


@router.post("/items/search")
async def search_items(body: ItemSearch, user: Caller, sika: Sika) -> Response:
    """With a `query` the nearest come first, and otherwise the newest."""
    if body.query and not sika.stores.index:
        raise InvalidInputError("query", "semantic search needs `store.index` in langgraph.json")
    options = body.model_dump(exclude={"namespace_prefix"})
    prefix, value = await _vetted(sika, user, "search", options | {"namespace": body.namespace_prefix})
    with _refusing():
        found = await sika.stores.of(user.user_id).asearch(prefix, **{name: value[name] for name in options})
    return JsonResponse({"items": [item.dict() for item in found]})


@router.post("/namespaces")
async def list_namespaces(body: NamespaceSearch, user: Caller, sika: Sika) -> Response:
    options = body.model_dump(exclude={"prefix"})
    prefix, value = await _vetted(sika, user, "list_namespaces", options | {"namespace": body.prefix})
    with _refusing():
        found = await sika.stores.of(user.user_id).alist_namespaces(
            prefix=prefix, **{name: value[name] for name in options}
        )
    return JsonResponse({"namespaces": found})
