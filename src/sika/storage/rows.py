"""Between result rows and records."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from sqlalchemy import Result, Select, Table, select

T = TypeVar("T")


def select_as(record: Any, table: Table) -> Select[*tuple[Any, ...]]:
    """The table's columns that make up the dataclass `record`, in the order of its fields."""
    return select(*(table.c[field.name] for field in fields(record)))


def all_as(record: Callable[..., T], result: Result[*tuple[Any, ...]]) -> list[T]:
    return [record(*row) for row in result.all()]


def first_as(record: Callable[..., T], result: Result[*tuple[Any, ...]]) -> T | None:
    row = result.first()
    return None if row is None else record(*row)


def columns_of(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}
