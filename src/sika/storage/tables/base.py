"""The schema that every table is part of, and the columns that many share."""

from typing import Any

from sqlalchemy import (
    Column,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    text,
)

schema = MetaData()


def required(name: str, *details: Any, **options: Any) -> Column[Any]:
    return Column(name, *details, nullable=False, **options)


def thread_column(**options: Any) -> Column[Any]:
    return required("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE"), **options)


def run_column() -> Column[Any]:
    return required("run_id", String, ForeignKey("runs.run_id", ondelete="CASCADE"), index=True)


def partial_index(name: str, column: str, condition: str) -> Index:
    return Index(name, column, sqlite_where=text(condition), postgresql_where=text(condition))


def index_where_set(table: str, column: str) -> Index:
    return partial_index(f"{table}_by_{column}", column, f"{column} IS NOT NULL")


def unindexed_column() -> Column[Any]:
    """Counts the changes that the search index has yet to see. A count, so that none is missed meanwhile."""
    return required("unindexed", Integer, server_default="1")


def owner_column() -> Column[Any]:
    return required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), index=True)
