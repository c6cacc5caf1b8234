"""Between result rows and records."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from sqlalchemy import Connection, Result, Select, Table, func, select

T = TypeVar("T")
Query = Select[*tuple[Any, ...]]


def select_as(record: Any, table: Table) -> Query:
    """The table's columns that make up the dataclass `record`, in the order of its fields."""
    return select(*(table.c[field.name] for field in fields(record)))


def all_as(record: Callable[..., T], result: Result[*tuple[Any, ...]]) -> list[T]:
    return [record(*row) for row in result.all()]


def first_as(record: Callable[..., T], result: Result[*tuple[Any, ...]]) -> T | None:
    row = result.first()
    return None if row is None else record(*row)


def columns_of(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


@dataclass(frozen=True)
class Page:
    sort_by: str
    descending: bool
    limit: int
    offset: int


def page_as(db: Connection, record: Callable[..., T], query: Query, page: Page) -> list[T]:
    """The first column is the id, which breaks ties."""
    column = query.selected_columns[page.sort_by]
    query = query.order_by(column.desc() if page.descending else column, query.selected_columns[0])
    return all_as(record, db.execute(query.limit(page.limit).offset(page.offset)))


def count(db: Connection, query: Query) -> int:
    return db.scalar(select(func.count()).select_from(query.subquery())) or 0
