"""LangGraph's store, private to each user."""

import asyncio
import logging
from array import array
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from langchain_core.embeddings import Embeddings
from langgraph.store.base import (
    BaseStore,
    GetOp,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchOp,
    TTLConfig,
    get_text_at_path,
)
from sqlalchemy import Connection

from sika.concurrency import run_on_loop
from sika.errors import InvalidInputError, UnavailableError
from sika.storage import runs, store_items
from sika.storage.database import Database
from sika.storage.records import Fence

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_NAME_BYTES = 1000


@dataclass(frozen=True)
class SearchIndex:
    embeddings: Embeddings
    dims: int
    fields: Sequence[str]


@dataclass(frozen=True)
class Stores:
    database: Database
    ttl: TTLConfig | None = None
    index: SearchIndex | None = None
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    def of(self, owner_id: str, fence: Fence | None = None) -> BaseStore:
        return _UserStore(self, owner_id, fence)


class _UserStore(BaseStore):
    supports_ttl = True

    def __init__(self, stores: Stores, owner_id: str, fence: Fence | None) -> None:
        self._fence = fence
        self.ttl_config = stores.ttl
        self._database = stores.database
        self._index = stores.index
        self._loop = stores.loop
        self._owner_id = owner_id

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return run_on_loop(self._loop, self.abatch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return [await (self._put(op) if isinstance(op, PutOp) else self._read(op)) for op in ops]

    async def _put(self, op: PutOp) -> None:
        if len("".join((*op.namespace, op.key)).encode()) > MAX_NAME_BYTES:
            raise InvalidInputError("key", f"with its namespace it may have at most {MAX_NAME_BYTES} bytes")
        vectors = None
        if self._index and op.value is not None and op.index is not False:
            paths = self._index.fields if op.index is None else op.index
            if texts := [text for path in paths for text in get_text_at_path(op.value, path)]:
                embedded = await _embedded(self._index.embeddings.aembed_documents(texts))
                vectors = b"".join(self._packed(vector) for vector in embedded)

        def put(db: Connection) -> None:
            if self._fence:
                runs.require_current(db, self._fence)
            store_items.put(db, self._owner_id, op, vectors)

        await self._database.write(put)

    async def _read(self, op: GetOp | SearchOp | ListNamespacesOp) -> Result:
        if isinstance(op, ListNamespacesOp):
            return await self._database.read(store_items.namespaces, self._owner_id, op)
        found: Result
        if isinstance(op, GetOp):
            found, rows = await self._database.read(store_items.get, self._owner_id, op)
        else:
            score = None
            if op.query and self._index:
                vector = await _embedded(self._index.embeddings.aembed_query(op.query))
                score = _Similarity(self._packed(vector))
            found, rows = await self._database.read(store_items.search, self._owner_id, op, score)
        if op.refresh_ttl and (expiring := [row for row in rows if row.ttl_minutes is not None]):
            await self._database.write(store_items.renew, self._owner_id, expiring)
        return found

    def _packed(self, vector: Sequence[float]) -> bytes:
        assert self._index
        if len(vector) != self._index.dims:
            raise UnavailableError(
                f"The embedding has {len(vector)} dimensions, but store.index.dims is {self._index.dims}."
            )
        return array("f", vector).tobytes()


async def _embedded(call: Awaitable[T]) -> T:
    try:
        return await call
    except Exception as error:
        logger.warning("store.index.embed failed.", exc_info=error)
        # A provider's message may quote its key.
        raise UnavailableError(f"store.index.embed failed with {type(error).__name__}.") from error


@dataclass(frozen=True)
class _Similarity:
    """The cosine between the query and the nearest of an item's vectors."""

    query: bytes

    def __call__(self, vectors: bytes) -> float:
        import numpy as np

        if len(vectors) % len(self.query):
            return -1  # Another model embedded it.
        query: Any = np.frombuffer(self.query, np.float32)
        rows = np.frombuffer(vectors, np.float32).reshape(-1, len(query))
        lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(query)
        return float((rows @ query / np.maximum(lengths, 1e-12)).max())
