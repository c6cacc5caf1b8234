"""The schema. A change here needs a migration, and a test checks that the two agree."""

from typing import Any

from sqlalchemy import (
    DDL,
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    event,
    false,
    text,
)

from sika.storage.records import RunStatus, StopReason, ThreadStatus, TokenKind, Visibility
from sika.storage.sql import Timestamp, text_enum

schema = MetaData()


def _required(name: str, *details: Any, **options: Any) -> Column[Any]:
    return Column(name, *details, nullable=False, **options)


def _thread_id(**options: Any) -> Column[Any]:
    return _required("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE"), **options)


def _run_id() -> Column[Any]:
    return _required("run_id", String, ForeignKey("runs.run_id", ondelete="CASCADE"), index=True)


def _partial_index(name: str, column: str, condition: str) -> Index:
    return Index(name, column, sqlite_where=text(condition), postgresql_where=text(condition))


def _index_where_set(table: str, column: str) -> Index:
    return _partial_index(f"{table}_by_{column}", column, f"{column} IS NOT NULL")


def _unindexed() -> Column[Any]:
    """Counts the changes that the search index has yet to see. A count, so that none is missed meanwhile."""
    return _required("unindexed", Integer, server_default="1")


users = Table(
    "users",
    schema,
    Column("user_id", String, primary_key=True),
    _required("email", String, unique=True),
    Column("password_hash", String),
    _required("is_admin", Boolean),
    _required("created_at", Timestamp),
    _required("is_disabled", Boolean, server_default=false()),
    Column("oauth_provider", String),
    Column("outside_identity", String, index=True, unique=True),
)

tokens = Table(
    "tokens",
    schema,
    Column("token_id", String, primary_key=True),
    _required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE")),
    _required("digest", String, unique=True),
    _required("created_at", Timestamp),
    _required("kind", text_enum(TokenKind), server_default="personal"),
    _required("name", String, server_default=""),
    Column("expires_at", Timestamp),
    Index("tokens_by_owner", "owner_id"),
)

login_attempts = Table(
    "login_attempts",
    schema,
    _required("account", String),
    _required("address", String),
    _required("created_at", Timestamp, index=True),
)

daily_usage = Table(
    "daily_usage",
    schema,
    _required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    Column("day", String, primary_key=True),
    Column("model", String, primary_key=True),
    _required("calls", BigInteger),
    _required("input_tokens", BigInteger),
    _required("output_tokens", BigInteger),
    _required("cached_tokens", BigInteger, server_default="0"),
    _required("cache_write_tokens", BigInteger, server_default="0"),
    _required("reasoning_tokens", BigInteger, server_default="0"),
    _required("estimated_calls", BigInteger, server_default="0"),
)

assistants = Table(
    "assistants",
    schema,
    Column("assistant_id", String, primary_key=True),
    _required("owner_id", String),
    _required("graph_id", String),
    _required("name", String),
    Column("description", String),
    _required("config", JSON),
    _required("context", JSON),
    _required("metadata", JSON),
    _required("version", Integer),
    _required("created_at", Timestamp),
    _required("updated_at", Timestamp),
    _required("is_shared", Boolean, server_default=false()),
)

assistant_versions = Table(
    "assistant_versions",
    schema,
    _required(
        "assistant_id", String, ForeignKey("assistants.assistant_id", ondelete="CASCADE"), primary_key=True
    ),
    Column("version", Integer, primary_key=True, autoincrement=False),
    _required("content", JSON),
    _required("created_at", Timestamp),
)

threads = Table(
    "threads",
    schema,
    Column("thread_id", String, primary_key=True),
    _required("owner_id", String, ForeignKey("users.user_id")),
    _required("visibility", text_enum(Visibility)),
    _required("status", text_enum(ThreadStatus)),
    Column("graph_id", String),
    _required("metadata", JSON),
    _required("paused", Boolean),
    _required("interrupts", JSON),
    _required("run_count", Integer),
    _required("created_at", Timestamp),
    _required("updated_at", Timestamp),
    Column("title", String),
    _required("title_source", Integer, server_default="0"),
    Column("state_updated_at", Timestamp),
    Column("ttl", JSON(none_as_null=True)),
    Column("expires_at", Timestamp),
    _unindexed(),
    _index_where_set("threads", "expires_at"),
    _partial_index("threads_unindexed", "owner_id", "unindexed > 0"),
    Index("threads_by_update", "visibility", "owner_id", "updated_at"),
)

# Spelled out, because SQLite uses a partial index only for a condition with no bound values.
IS_RUNNING = text("status = 'running'")
IS_ACTIVE = text("status IN ('pending', 'running')")

runs = Table(
    "runs",
    schema,
    Column("run_id", String, primary_key=True),
    _thread_id(),
    _required("owner_id", String),
    _required("assistant_id", String),
    _required("graph_id", String),
    _required("multitask_strategy", String),
    _required("position", Integer),
    _required("status", text_enum(RunStatus)),
    _required("attempt", Integer),
    Column("stop_reason", text_enum(StopReason)),
    Column("error", JSON(none_as_null=True)),
    Column("checkpoint_id", String),
    _required("created_at", Timestamp),
    _required("updated_at", Timestamp),
    _required("metadata", JSON),
    _required("kwargs", JSON),
    _required("usage", JSON, server_default="[]"),
    Column("due_at", Timestamp),
    Column("started_at", Timestamp),
    Column("ended_at", Timestamp),
    Column("cancel_reason", String),
    Column("actor_claims", JSON(none_as_null=True)),
    _required("actor_id", String, server_default=""),
    _required("is_unattended", Boolean, server_default=false()),
    Column("seen_interrupts", JSON(none_as_null=True)),
    # While a budget is set: what the running attempt has spent or is about to, and `daily_usage` lacks.
    _required("reserved_tokens", BigInteger, server_default="0"),
    Column("failed_after", String),
    _partial_index("runs_failed", "thread_id", "failed_after IS NOT NULL"),
    Index("runs_by_owner", "owner_id", "created_at"),
    Index("runs_in_order", "thread_id", "position", unique=True),
    Index("runs_one_running", "thread_id", unique=True, sqlite_where=IS_RUNNING, postgresql_where=IS_RUNNING),
    Index("runs_active_by_actor", "actor_id", "status", sqlite_where=IS_ACTIVE, postgresql_where=IS_ACTIVE),
    Index("runs_active", "thread_id", "position", sqlite_where=IS_ACTIVE, postgresql_where=IS_ACTIVE),
)

jobs = Table(
    "jobs",
    schema,
    Column("job_id", String, primary_key=True),
    _required("kind", String),
    _required("user_id", String),
    Column("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE"), index=True),
    Column("run_id", String, ForeignKey("runs.run_id", ondelete="CASCADE"), index=True),
    _required("payload", JSON),
    _required("due_at", Timestamp, index=True),
    _required("attempts", Integer),
)

messages = Table(
    "messages",
    schema,
    _thread_id(primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    _required("owner_id", String),
    Column("run_id", String),
    _required("fingerprint", BigInteger),
    _required("message_id", String),
    _required("created_at", Timestamp),
    _required("content", JSON),
)

branches = Table(
    "branches",
    schema,
    _thread_id(primary_key=True),
    Column("parent_id", String, primary_key=True),
    Column("message_id", String, primary_key=True),
    _required("position", Integer),
    _required("checkpoint_id", String),
    _required("messages", JSON),
    Column("title", String),
    _required("title_source", Integer),
)

started_calls = Table(
    "started_calls",
    schema,
    Column("mark_id", Integer, primary_key=True),
    _run_id(),
    _required("owner_id", String),
    _required("attempt", Integer),
    _required("call_id", String),
    _required("digest", String),
    Column("task_id", String),  # of the lead agent's task, also for a call by its sub-agent
)

feedback = Table(
    "feedback",
    schema,
    Column("feedback_id", String, primary_key=True),
    _run_id(),
    _required("thread_id", String, index=True),
    _required("owner_id", String),
    Column("message_id", String),
    _required("rating", Integer),
    Column("comment", String),
    _required("created_at", Timestamp),
)


def _owner_id() -> Column[Any]:
    return _required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), index=True)


channel_statuses = Table(
    "channel_statuses",
    schema,
    Column("channel", String, primary_key=True),
    _required("state", String(20), server_default="starting"),
    Column("error", String),
    Column("bot_name", String),
    Column("restart_asked_at", Timestamp),
)

channel_codes = Table(
    "channel_codes",
    schema,
    Column("digest", String, primary_key=True),
    _required("channel", String),
    _owner_id(),
    _required("expires_at", Timestamp),
)

channel_links = Table(
    "channel_links",
    schema,
    Column("channel", String, primary_key=True),
    Column("sender_id", String, primary_key=True),
    _required("link_id", String),
    _required("sender_name", String),
    _owner_id(),
    _required("created_at", Timestamp),
)

channel_conversations = Table(
    "channel_conversations",
    schema,
    Column("address", String, primary_key=True),
    _owner_id(),
    _required("thread_id", String),
    Column("model_name", String),
)

channel_exchanges = Table(
    "channel_exchanges",
    schema,
    Column("channel", String, primary_key=True),
    Column("event_id", String, primary_key=True),
    Column("message", JSON(none_as_null=True)),
    _required("created_at", Timestamp, index=True),
    *(Column(name, String) for name in ("notice", "owner_id", "run_id", "reply_id")),
    _required("parts_sent", Integer),
)

crons = Table(
    "crons",
    schema,
    Column("cron_id", String, primary_key=True),
    _required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), index=True),
    _required("assistant_id", String),  # It stays when the assistant is deleted, and the cron is paused.
    Column("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE"), index=True),
    _required("schedule", String),
    _required("timezone", String),
    _required("payload", JSON),
    _required("metadata", JSON),
    _required("enabled", Boolean),
    Column("on_run_completed", String),
    Column("end_time", Timestamp),
    Column("next_run_date", Timestamp, index=True),
    Column("actor_claims", JSON(none_as_null=True)),
    _required("created_at", Timestamp),
    _required("updated_at", Timestamp),
    Column("last_error", String),
    _required("actor_id", String, server_default=""),
    Column("last_error_code", String),
    Column("last_error_params", JSON(none_as_null=True)),
    Column("last_run_id", String),
)

store_items = Table(
    "store_items",
    schema,
    _required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    Column("namespace", String, primary_key=True),
    Column("key", String, primary_key=True),
    _required("created_at", Timestamp),
    _required("updated_at", Timestamp),
    Column("ttl_minutes", Float),
    Column("expires_at", Timestamp),
    _required("value", JSON),
    Column("vectors", LargeBinary),
    _index_where_set("store_items", "expires_at"),
)

memory_preferences = Table(
    "memory_preferences",
    schema,
    _required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    _required("is_enabled", Boolean),
    _required("instructions", String),
)

facts = Table(
    "facts",
    schema,
    _required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    Column("fact_id", String, primary_key=True),
    _required("content", String),
    _required("category", String),
    _required("confidence", Float),
    _required("source", String),
    _required("created_at", Timestamp),
    _required("updated_at", Timestamp),
)

projects = Table(
    "projects",
    schema,
    Column("project_id", String, primary_key=True),
    _owner_id(),
    _required("name", String),
    _required("instructions", String),
    _required("is_deleted", Boolean),  # gone for everyone, while its files are being removed
    _required("created_at", Timestamp),
    _required("updated_at", Timestamp),
    _unindexed(),
)

project_members = Table(
    "project_members",
    schema,
    _required("project_id", String, ForeignKey("projects.project_id", ondelete="CASCADE"), primary_key=True),
    _required(
        "user_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True, index=True
    ),
    _required("role", String),
)

# The search index. Each row goes with what it was made from, so nothing deleted can be found.
indexed_files = Table(
    "indexed_files",
    schema,
    Column("file_id", Integer, primary_key=True),
    _required("scope", String, index=True),
    Column("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE"), index=True),
    Column("project_id", String, ForeignKey("projects.project_id", ondelete="CASCADE"), index=True),
    _required("path", String),
    _required("version", String),
    Column("problem", String),
)

passages = Table(
    "passages",
    schema,
    Column("passage_id", Integer, primary_key=True),
    _required("scope", String, index=True),  # the id of a user or of a project
    Column("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE")),
    Column("seq", Integer),  # of a message; a title has neither this nor a file
    Column("file_id", Integer, ForeignKey("indexed_files.file_id", ondelete="CASCADE")),
    Column("page", Integer),
    _required("content", String),
    _required("terms", String),
    _required("is_embedded", Boolean, server_default=false()),
    ForeignKeyConstraint(["thread_id", "seq"], ["messages.thread_id", "messages.seq"], ondelete="CASCADE"),
    Index("passages_in_order", "thread_id", "seq"),
    _index_where_set("passages", "file_id"),
    _partial_index("passages_to_embed", "scope", "NOT is_embedded"),
    sqlite_autoincrement=True,
)

vectors = Table(
    "vectors",
    schema,
    Column("vector_id", Integer, primary_key=True),
    _required("passage_id", Integer, ForeignKey("passages.passage_id", ondelete="CASCADE"), unique=True),
    _required("scope", String),
    _required("model", String),
    _required("vector", LargeBinary),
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
