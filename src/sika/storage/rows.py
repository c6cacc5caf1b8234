"""Between result rows and records."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import Result

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T")


def all_as(record: Callable[..., T], result: Result[*tuple[Any, ...]]) -> list[T]:
    return [record(**row) for row in result.mappings().all()]


def first_as(record: Callable[..., T], result: Result[*tuple[Any, ...]]) -> T | None:
    row = result.mappings().first()
    return None if row is None else record(**row)


def columns_of(record: "DataclassInstance") -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
