"""Queries on the store's items. Each takes the owner and one of LangGraph's operations."""

import heapq
import operator
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from langgraph.store.base import GetOp, Item, ListNamespacesOp, PutOp, SearchItem, SearchOp
from sqlalchemy import ColumnElement, Connection, Row, and_, or_, select

from sika.compat.langgraph import matches_namespace
from sika.errors import InvalidInputError
from sika.storage.records import now
from sika.storage.sql import upsert
from sika.storage.tables import store_items as items

Scorer = Callable[[bytes], float]
ItemRow = Row[*tuple[Any, ...]]

_OPERATORS = {
    "$eq": operator.eq, "$ne": operator.ne,
    "$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le,
}  # fmt: skip
_SHOWN = select(
    items.c.namespace, items.c.key, items.c.value, items.c.created_at, items.c.updated_at, items.c.ttl_minutes
)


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
    """Also gives the rows that were read, for `renew`."""
    row = db.execute(_SHOWN.where(_is(owner_id, _joined(op.namespace), op.key), _is_alive())).first()
    return (Item(**_fields(row)), [row]) if row else (None, [])


def search(
    db: Connection, owner_id: str, op: SearchOp, score: Scorer | None
) -> tuple[list[SearchItem], list[ItemRow]]:
    """The best matches first, or with no `score` the newest."""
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
    """Each label ends with a dot, so that one label is never taken for the start of another."""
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
