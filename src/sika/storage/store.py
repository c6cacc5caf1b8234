"""LangGraph's store, private to each user, and its queries."""

import asyncio
import heapq
import logging
import operator
from array import array
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Protocol, TypeVar

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    get_text_at_path,
)
from sqlalchemy import ColumnElement, Connection, Row, and_, or_, select

from sika.compat.langgraph import matches_namespace
from sika.concurrency import run_on_loop
from sika.errors import InvalidInputError, UnavailableError
from sika.storage import runs
from sika.storage.database import Database
from sika.storage.records import Fence, now
from sika.storage.sql import upsert
from sika.storage.tables import store_items as items

logger = logging.getLogger(__name__)

T = TypeVar("T")

MAX_NAME_BYTES = 1000
Scorer = Callable[[bytes], float]
ItemRow = Row[*tuple[Any, ...]]
_OPERATORS = {
    "$eq": operator.eq, "$ne": operator.ne,
    "$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le,
}  # fmt: skip
_SHOWN = select(
    items.c.namespace, items.c.key, items.c.value, items.c.created_at, items.c.updated_at, items.c.ttl_minutes
)


class Embeddings(Protocol):
    async def aembed_documents(self, texts: list[str]) -> list[list[float]]: ...

    async def aembed_query(self, text: str) -> list[float]: ...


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

        def write(db: Connection) -> None:
            if self._fence:
                runs.require_current(db, self._fence)
            put(db, self._owner_id, op, vectors)

        await self._database.write(write)

    async def _read(self, op: GetOp | SearchOp | ListNamespacesOp) -> Result:
        if isinstance(op, ListNamespacesOp):
            return await self._database.read(namespaces, self._owner_id, op)
        found: Result
        if isinstance(op, GetOp):
            found, rows = await self._database.read(get, self._owner_id, op)
        else:
            score = None
            if op.query and self._index:
                vector = await _embedded(self._index.embeddings.aembed_query(op.query))
                score = _Similarity(self._packed(vector))
            found, rows = await self._database.read(search, self._owner_id, op, score)
        if op.refresh_ttl and (expiring := [row for row in rows if row.ttl_minutes is not None]):
            await self._database.write(renew, self._owner_id, expiring)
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


class _FilterError(InvalidInputError, ValueError):
    """A bad filter. It is a ValueError too, which is what LangGraph's own stores raise."""


def put(db: Connection, owner_id: str, op: PutOp, vectors: bytes | None) -> None:
    this = _is(owner_id, _joined(op.namespace), op.key)
    db.execute(items.delete().where(this if op.value is None else this & (items.c.expires_at <= now())))
    if op.value is not None:
        changed = {
            "value": dict(op.value),
            "vectors": vectors,
            "updated_at": now(),
            "ttl_minutes": op.ttl,
            "expires_at": _after(op.ttl),
        }
        fixed = {"owner_id": owner_id, "namespace": _joined(op.namespace), "key": op.key, "created_at": now()}
        upsert(db, items, fixed, changed)


def get(db: Connection, owner_id: str, op: GetOp) -> tuple[Item | None, list[ItemRow]]:
    """Reads an item. It also gives the rows that were read, for `renew`."""
    row = db.execute(_SHOWN.where(_is(owner_id, _joined(op.namespace), op.key), _is_alive())).first()
    return (Item(**_fields(row)), [row]) if row else (None, [])


def search(
    db: Connection, owner_id: str, op: SearchOp, score: Scorer | None
) -> tuple[list[SearchItem], list[ItemRow]]:
    """Finds items: the best matches first, or with no `score` the newest."""
    prefix = _joined(op.namespace_prefix)
    query = (_SHOWN.add_columns(items.c.vectors) if score else _SHOWN).where(
        items.c.owner_id == owner_id, _is_alive(), items.c.namespace.startswith(prefix, autoescape=True)
    )
    with db.execute(query.order_by(items.c.updated_at.desc(), items.c.namespace, items.c.key)) as rows:
        scored = (
            (score(row.vectors) if score and row.vectors else None, row)
            for row in rows
            # SQLite's LIKE ignores case.
            if row.namespace.startswith(prefix) and _passes(row.value, op.filter or {})
        )
        end = op.offset + op.limit
        best = (
            heapq.nlargest(end, scored, key=lambda pair: -2 if pair[0] is None else pair[0])
            if score
            else scored
        )
        page = list(islice(best, op.offset, end))
    return [SearchItem(**_fields(row), score=points) for points, row in page], [row for _, row in page]


def namespaces(db: Connection, owner_id: str, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    stored = db.scalars(select(items.c.namespace).where(items.c.owner_id == owner_id, _is_alive()).distinct())
    matching = (
        namespace[: op.max_depth]
        for namespace in map(_split, stored)
        if all(matches_namespace(condition, namespace) for condition in op.match_conditions or ())
    )
    return sorted(set(matching))[op.offset : op.offset + op.limit]


def renew(db: Connection, owner_id: str, rows: Sequence[ItemRow]) -> None:
    for row in rows:
        unchanged = _is(owner_id, row.namespace, row.key) & (items.c.ttl_minutes == row.ttl_minutes)
        db.execute(items.update().where(unchanged).values(expires_at=_after(row.ttl_minutes)))


def sweep(db: Connection) -> None:
    db.execute(items.delete().where(items.c.expires_at.is_not(None), items.c.expires_at <= now()))


def _passes(value: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return all(_meets(value.get(key), condition) for key, condition in wanted.items())


def _meets(field: Any, condition: Any) -> bool:
    if not isinstance(condition, dict):
        return bool(field == condition)
    if not any(key.startswith("$") for key in condition):
        return isinstance(field, dict) and _passes(field, condition)
    if unknown := condition.keys() - _OPERATORS.keys():
        raise _FilterError(
            "filter", f"there is no operator {min(unknown)}; use one of {', '.join(_OPERATORS)}"
        )
    try:
        return all(_OPERATORS[name](field, operand) for name, operand in condition.items())
    except TypeError:
        return False  # This item has another kind of value there, or none.


def _joined(namespace: Sequence[str]) -> str:
    """Joins a namespace with a dot after each label, so that no label is taken for the start of another."""
    return "".join(f"{label}." for label in namespace)


def _split(namespace: str) -> tuple[str, ...]:
    return tuple(namespace.split(".")[:-1])


def _is(owner_id: str, namespace: str, key: str) -> ColumnElement[bool]:
    return and_(items.c.owner_id == owner_id, items.c.namespace == namespace, items.c.key == key)


def _is_alive() -> ColumnElement[bool]:
    return or_(items.c.expires_at.is_(None), items.c.expires_at > now())


def _after(minutes: float | None) -> datetime | None:
    return None if minutes is None else now() + timedelta(minutes=minutes)


def _fields(row: ItemRow) -> dict[str, Any]:
    names = ("key", "value", "created_at", "updated_at")
    return {"namespace": _split(row.namespace), **{name: getattr(row, name) for name in names}}
