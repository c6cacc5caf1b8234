"""The tables of memory, projects and the search index."""

from sqlalchemy import (
    DDL,
    Boolean,
    Column,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    event,
    false,
)

from sika.storage.sql import Timestamp
from sika.storage.tables.base import (
    index_where_set,
    owner_column,
    partial_index,
    required,
    schema,
    unindexed_column,
)

memory_preferences = Table(
    "memory_preferences",
    schema,
    required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    required("is_enabled", Boolean),
    required("instructions", String),
)

facts = Table(
    "facts",
    schema,
    required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    Column("fact_id", String, primary_key=True),
    required("content", String),
    required("category", String),
    required("confidence", Float),
    required("source", String),
    required("created_at", Timestamp),
    required("updated_at", Timestamp),
)

projects = Table(
    "projects",
    schema,
    Column("project_id", String, primary_key=True),
    owner_column(),
    required("name", String),
    required("instructions", String),
    required("is_deleted", Boolean),  # gone for everyone, while its files are being removed
    required("created_at", Timestamp),
    required("updated_at", Timestamp),
    unindexed_column(),
)

project_members = Table(
    "project_members",
    schema,
    required("project_id", String, ForeignKey("projects.project_id", ondelete="CASCADE"), primary_key=True),
    required(
        "user_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True, index=True
    ),
    required("role", String),
)

# The search index. Each row goes with what it was made from, so nothing deleted can be found.
indexed_files = Table(
    "indexed_files",
    schema,
    Column("file_id", Integer, primary_key=True),
    required("scope", String, index=True),
    Column("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE"), index=True),
    Column("project_id", String, ForeignKey("projects.project_id", ondelete="CASCADE"), index=True),
    required("path", String),
    required("version", String),
    Column("problem", String),
)

passages = Table(
    "passages",
    schema,
    Column("passage_id", Integer, primary_key=True),
    required("scope", String, index=True),  # the id of a user or of a project
    Column("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE")),
    Column("seq", Integer),  # of a message; a title has neither this nor a file
    Column("file_id", Integer, ForeignKey("indexed_files.file_id", ondelete="CASCADE")),
    Column("page", Integer),
    required("content", String),
    required("terms", String),
    required("is_embedded", Boolean, server_default=false()),
    ForeignKeyConstraint(["thread_id", "seq"], ["messages.thread_id", "messages.seq"], ondelete="CASCADE"),
    Index("passages_in_order", "thread_id", "seq"),
    index_where_set("passages", "file_id"),
    partial_index("passages_to_embed", "scope", "NOT is_embedded"),
    sqlite_autoincrement=True,
)

vectors = Table(
    "vectors",
    schema,
    Column("vector_id", Integer, primary_key=True),
    required("passage_id", Integer, ForeignKey("passages.passage_id", ondelete="CASCADE"), unique=True),
    required("scope", String),
    required("model", String),
    required("vector", LargeBinary),
    Index("vectors_in_order", "scope", "vector_id"),
    sqlite_autoincrement=True,  # An id is never used again, so a reader can ask for those after its last.
)

# Each database's own full-text index over `passages.terms`. To change one takes a migration of its own.
FULL_TEXT_INDEX = {
    "sqlite": (
        "CREATE VIRTUAL TABLE passage_terms USING "
        "fts5(terms, content=passages, content_rowid=passage_id, detail=none, columnsize=0)",
        "CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN "
        "INSERT INTO passage_terms (rowid, terms) VALUES (new.passage_id, new.terms); END",
        "CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN INSERT INTO passage_terms "
        "(passage_terms, rowid, terms) VALUES ('delete', old.passage_id, old.terms); END",
    ),
    "postgresql": (
        "CREATE INDEX passage_terms ON passages "
        "USING gin (array_to_tsvector(string_to_array(terms, ' '))) WITH (fastupdate = off)",
    ),
}
for _dialect, _statements in FULL_TEXT_INDEX.items():
    for _statement in _statements:
        event.listen(passages, "after_create", DDL(_statement).execute_if(dialect=_dialect))  # type: ignore[no-untyped-call]
