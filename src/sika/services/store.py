"""LangGraph's store, which is private to each user."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from langgraph.store.base import NOT_PROVIDED, BaseStore, InvalidNamespaceError, Item, SearchItem

from sika.auth.principal import Principal
from sika.errors import InvalidInputError
from sika.services.authorization import Action, Authorizer
from sika.storage.records import Json
from sika.storage.store import Stores


@dataclass(frozen=True)
class StoreService:
    """Each `value` has a `namespace` and the other arguments of the store's method. A handler may edit it."""

    _authorizer: Authorizer
    _stores: Stores

    async def put(self, principal: Principal, value: Json) -> None:
        async with self._store(principal, "put", value) as (store, namespace):
            ttl = value["ttl"] or NOT_PROVIDED
            await store.aput(namespace, value["key"], value["value"], value["index"], ttl=ttl)

    async def get(self, principal: Principal, value: Json, refresh_ttl: bool | None) -> Item | None:
        async with self._store(principal, "get", value) as (store, namespace):
            return await store.aget(namespace, value["key"], refresh_ttl=refresh_ttl)

    async def delete(self, principal: Principal, value: Json) -> None:
        async with self._store(principal, "delete", value) as (store, namespace):
            await store.adelete(namespace, value["key"])

    async def search(self, principal: Principal, value: Json) -> list[SearchItem]:
        if value["query"] and not self._stores.index:
            raise InvalidInputError("query", "semantic search needs `store.index` in langgraph.json")
        options = value.keys() - {"namespace"}
        async with self._store(principal, "search", value) as (store, prefix):
            return await store.asearch(prefix, **{name: value[name] for name in options})

    async def namespaces(self, principal: Principal, value: Json) -> list[tuple[str, ...]]:
        options = value.keys() - {"namespace"}
        async with self._store(principal, "list_namespaces", value) as (store, prefix):
            return await store.alist_namespaces(prefix=prefix, **{name: value[name] for name in options})

    @asynccontextmanager
    async def _store(
        self, principal: Principal, action: Action, value: Json
    ) -> AsyncIterator[tuple[BaseStore, tuple[str, ...]]]:
        await self._authorizer.authorize(principal, "store", action, value)
        try:
            yield self._stores.of(principal.user_id), tuple(value["namespace"] or ())
        except InvalidNamespaceError as error:
            raise InvalidInputError("namespace", str(error)) from error
