"""Helpers for queries: rows as records, and the few places where SQLite and PostgreSQL differ."""

from collections.abc import Callable
from dataclasses import fields
from datetime import UTC, datetime
from enum import StrEnum
from importlib import import_module
from typing import Any, TypeVar

import orjson
import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, Table
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from sika.storage.records import Json, Page

T = TypeVar("T")
Query = sa.Select[*tuple[Any, ...]]
# In a connection's `info`: the ids of those whose threads the transaction has changed.
CHANGED_OWNERS = "changed_owners"


class Timestamp(sa.TypeDecorator[datetime]):
    """A time that always comes back in UTC. SQLite stores no zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def text_enum(members: type[StrEnum]) -> sa.Enum:
    return sa.Enum(
        members, native_enum=False, length=20, values_callable=lambda kind: [m.value for m in kind]
    )


class _JsonContains(FunctionElement[bool]):
    type = sa.Boolean()
    inherit_cache = True


def contains(column: ColumnElement[Any], wanted: Json) -> ColumnElement[bool]:
    """Tests whether a JSON column contains `wanted`. It is one bound value, so its keys never become SQL."""
    return _JsonContains(column, sa.literal(wanted, sa.JSON))


@compiles(_JsonContains, "sqlite")
def _on_sqlite(element: _JsonContains, compiler: SQLCompiler, **options: Any) -> str:
    return f"json_contains({compiler.process(element.clauses, **options)})"


@compiles(_JsonContains, "postgresql")
def _on_postgresql(element: _JsonContains, compiler: SQLCompiler, **options: Any) -> str:
    document, wanted = (compiler.process(clause, **options) for clause in element.clauses)
    return f"({_as_jsonb(document)} @> {_as_jsonb(wanted)})"


def _as_jsonb(sql: str) -> str:
    """Casts JSON to JSONB without its NULs. JSONB cannot hold one, and such a row would fail every search."""
    return rf"CAST(replace(CAST({sql} AS TEXT), '\u0000', '\ufffd') AS JSONB)"


def sqlite_json_contains(document: str, wanted: str) -> bool:
    """PostgreSQL's `@>`, as a function for SQLite."""
    return holds(orjson.loads(document), orjson.loads(wanted))


def holds(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(k in value and holds(value[k], v) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(value, list) and all(any(holds(item, v) for item in value) for v in wanted)
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def lock_table(db: Connection, table: Table) -> None:
    """Locks a table, for a rule that spans rows. On SQLite a write transaction already has the whole file."""
    if db.dialect.name != "sqlite":
        db.exec_driver_sql(f"LOCK TABLE {table.name} IN SHARE ROW EXCLUSIVE MODE")


def lock_name(db: Connection, name: str) -> None:
    """Takes an advisory lock until the transaction ends, for a rule about rows that may not exist yet."""
    if db.dialect.name != "sqlite":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(name, 0))))


def upsert(db: Connection, table: Table, fixed: Json, changed: Json) -> None:
    """Insert a row. If its primary key is taken, set only `changed`."""
    insert = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert
    db.execute(
        insert(table)
        .values(fixed | changed)
        .on_conflict_do_update(index_elements=table.primary_key, set_=changed)
    )


def select_as(record: Any, table: Table) -> Query:
    """The table's columns that make up the dataclass `record`, in the order of its fields."""
    return sa.select(*(table.c[field.name] for field in fields(record)))


def all_as(record: Callable[..., T], result: sa.Result[*tuple[Any, ...]]) -> list[T]:
    return [record(*row) for row in result.all()]


def first_as(record: Callable[..., T], result: sa.Result[*tuple[Any, ...]]) -> T | None:
    row = result.first()
    return None if row is None else record(*row)


def columns_of(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


def page_as(db: Connection, record: Callable[..., T], query: Query, page: Page) -> list[T]:
    """Reads one page of a query as records. The first column is the id, which breaks ties."""
    column = query.selected_columns[page.sort_by]
    query = query.order_by(column.desc() if page.descending else column, query.selected_columns[0])
    return all_as(record, db.execute(query.limit(page.limit).offset(page.offset)))


def count(db: Connection, query: Query) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(query.subquery())) or 0


def note_change(db: Connection, owner_id: str) -> None:
    """Has the owner's open pages told, once this transaction is over, that one of their threads changed."""
    db.info.get(CHANGED_OWNERS, set()).add(owner_id)
