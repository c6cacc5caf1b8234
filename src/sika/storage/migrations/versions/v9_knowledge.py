"""Memory, projects and the search index. Every thread starts out as not yet indexed."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from sika.storage.tables import FULL_TEXT_INDEX

revision = "9"
down_revision = "8"


def _required(name: str, kind: Any, *details: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *details, nullable=False, **options)


def _of(target: str) -> sa.ForeignKey:
    return sa.ForeignKey(target, ondelete="CASCADE")


def _stamps() -> list[sa.Column[Any]]:
    return [_required(name, sa.DateTime(timezone=True)) for name in ("created_at", "updated_at")]


def _partial_index(name: str, table: str, column: str, condition: str) -> None:
    op.create_index(
        name, table, [column], sqlite_where=sa.text(condition), postgresql_where=sa.text(condition)
    )


def upgrade() -> None:
    op.add_column("threads", _required("unindexed", sa.Integer, server_default="1"))
    _partial_index("threads_unindexed", "threads", "owner_id", "unindexed > 0")
    _add_memory()
    _add_projects()
    _add_index()


def _add_memory() -> None:
    op.create_table(
        "memory_preferences",
        _required("owner_id", sa.String, _of("users.user_id"), primary_key=True),
        _required("is_enabled", sa.Boolean),
        _required("instructions", sa.String),
    )
    op.create_table(
        "facts",
        _required("owner_id", sa.String, _of("users.user_id"), primary_key=True),
        _required("fact_id", sa.String, primary_key=True),
        _required("content", sa.String),
        _required("category", sa.String),
        _required("confidence", sa.Float),
        _required("source", sa.String),
        *_stamps(),
    )


def _add_projects() -> None:
    op.create_table(
        "projects",
        _required("project_id", sa.String, primary_key=True),
        _required("owner_id", sa.String, _of("users.user_id"), index=True),
        _required("name", sa.String),
        _required("instructions", sa.String),
        _required("is_deleted", sa.Boolean),
        *_stamps(),
        _required("unindexed", sa.Integer, server_default="1"),
    )
    op.create_table(
        "project_members",
        _required("project_id", sa.String, _of("projects.project_id"), primary_key=True),
        _required("user_id", sa.String, _of("users.user_id"), primary_key=True, index=True),
        _required("role", sa.String),
    )


def _add_index() -> None:
    op.create_table(
        "indexed_files",
        _required("file_id", sa.Integer, primary_key=True),
        _required("scope", sa.String, index=True),
        sa.Column("thread_id", sa.String, _of("threads.thread_id"), index=True),
        sa.Column("project_id", sa.String, _of("projects.project_id"), index=True),
        _required("path", sa.String),
        _required("version", sa.String),
        sa.Column("problem", sa.String),
    )
    op.create_table(
        "passages",
        _required("passage_id", sa.Integer, primary_key=True),
        _required("scope", sa.String, index=True),
        sa.Column("thread_id", sa.String, _of("threads.thread_id")),
        sa.Column("seq", sa.Integer),
        sa.Column("file_id", sa.Integer, _of("indexed_files.file_id")),
        sa.Column("page", sa.Integer),
        _required("content", sa.String),
        _required("terms", sa.String),
        _required("is_embedded", sa.Boolean, server_default=sa.false()),
        sa.ForeignKeyConstraint(
            ["thread_id", "seq"], ["messages.thread_id", "messages.seq"], ondelete="CASCADE"
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("passages_in_order", "passages", ["thread_id", "seq"])
    _partial_index("passages_by_file_id", "passages", "file_id", "file_id IS NOT NULL")
    _partial_index("passages_to_embed", "passages", "scope", "NOT is_embedded")
    for statement in FULL_TEXT_INDEX[op.get_bind().dialect.name]:
        op.execute(statement)
    op.create_table(
        "vectors",
        _required("vector_id", sa.Integer, primary_key=True),
        _required("passage_id", sa.Integer, _of("passages.passage_id"), unique=True),
        _required("scope", sa.String),
        _required("model", sa.String),
        _required("vector", sa.LargeBinary),
        sqlite_autoincrement=True,
    )
    op.create_index("vectors_in_order", "vectors", ["scope", "vector_id"])
