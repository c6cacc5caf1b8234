"""The tables of accounts, assistants, threads, runs, channels, schedules and the store."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    false,
    text,
)

from sika.storage.compression import CompressedMessage
from sika.storage.records import RunStatus, StopReason, ThreadStatus, TokenKind, Visibility
from sika.storage.sql import Timestamp, text_enum
from sika.storage.tables.base import (
    index_where_set,
    owner_column,
    partial_index,
    required,
    run_column,
    schema,
    thread_column,
    unindexed_column,
)

users = Table(
    "users",
    schema,
    Column("user_id", String, primary_key=True),
    required("email", String, unique=True),
    Column("password_hash", String),
    required("is_admin", Boolean),
    required("created_at", Timestamp),
    required("is_disabled", Boolean, server_default=false()),
    Column("oauth_provider", String),
    Column("outside_identity", String, index=True, unique=True),
)

tokens = Table(
    "tokens",
    schema,
    Column("token_id", String, primary_key=True),
    required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE")),
    required("digest", String, unique=True),
    required("created_at", Timestamp),
    required("kind", text_enum(TokenKind), server_default="personal"),
    required("name", String, server_default=""),
    Column("expires_at", Timestamp),
    Index("tokens_by_owner", "owner_id"),
)

login_attempts = Table(
    "login_attempts",
    schema,
    required("account", String),
    required("address", String),
    required("created_at", Timestamp, index=True),
)

assistants = Table(
    "assistants",
    schema,
    Column("assistant_id", String, primary_key=True),
    required("owner_id", String),
    required("graph_id", String),
    required("name", String),
    Column("description", String),
    required("config", JSON),
    required("context", JSON),
    required("metadata", JSON),
    required("version", Integer),
    required("created_at", Timestamp),
    required("updated_at", Timestamp),
    required("is_shared", Boolean, server_default=false()),
)

assistant_versions = Table(
    "assistant_versions",
    schema,
    required(
        "assistant_id", String, ForeignKey("assistants.assistant_id", ondelete="CASCADE"), primary_key=True
    ),
    Column("version", Integer, primary_key=True, autoincrement=False),
    required("content", JSON),
    required("created_at", Timestamp),
)

threads = Table(
    "threads",
    schema,
    Column("thread_id", String, primary_key=True),
    required("owner_id", String, ForeignKey("users.user_id")),
    required("visibility", text_enum(Visibility)),
    required("status", text_enum(ThreadStatus)),
    Column("graph_id", String),
    required("metadata", JSON),
    required("paused", Boolean),
    required("interrupts", JSON),
    required("run_count", Integer),
    required("created_at", Timestamp),
    required("updated_at", Timestamp),
    Column("title", String),
    required("title_source", Integer, server_default="0"),
    Column("state_updated_at", Timestamp),
    Column("ttl", JSON(none_as_null=True)),
    Column("expires_at", Timestamp),
    Column("indexed_checkpoint_id", String),
    unindexed_column(),
    index_where_set("threads", "expires_at"),
    partial_index("threads_unindexed", "owner_id", "unindexed > 0"),
    Index("threads_by_update", "visibility", "owner_id", "updated_at"),
)

# Spelled out, because SQLite uses a partial index only for a condition with no bound values.
IS_RUNNING = text("status = 'running'")
IS_ACTIVE = text("status IN ('pending', 'running')")

runs = Table(
    "runs",
    schema,
    Column("run_id", String, primary_key=True),
    thread_column(),
    required("owner_id", String),
    required("assistant_id", String),
    required("graph_id", String),
    required("multitask_strategy", String),
    required("position", Integer),
    required("status", text_enum(RunStatus)),
    required("attempt", Integer),
    Column("stop_reason", text_enum(StopReason)),
    Column("error", JSON(none_as_null=True)),
    Column("checkpoint_id", String),
    required("created_at", Timestamp),
    required("updated_at", Timestamp),
    required("metadata", JSON),
    required("kwargs", JSON),
    required("usage", JSON, server_default="[]"),
    Column("due_at", Timestamp),
    Column("started_at", Timestamp),
    Column("ended_at", Timestamp),
    Column("cancel_reason", String),
    Column("actor_claims", JSON(none_as_null=True)),
    required("actor_id", String, server_default=""),
    required("is_unattended", Boolean, server_default=false()),
    Column("seen_interrupts", JSON(none_as_null=True)),
    # While a budget is set: what the running attempt has spent or is about to, and `daily_usage` lacks.
    required("reserved_tokens", BigInteger, server_default="0"),
    Column("reserved_costs", JSON(none_as_null=True)),
    Column("failed_after", String),
    # How many attempts in a row have crashed with this as the thread's newest checkpoint.
    required("crashes", Integer, server_default="0"),
    Column("crashed_at_checkpoint", String),
    partial_index("runs_failed", "thread_id", "failed_after IS NOT NULL"),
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
    required("kind", String),
    required("user_id", String),
    Column("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE"), index=True),
    Column("run_id", String, ForeignKey("runs.run_id", ondelete="CASCADE"), index=True),
    required("payload", JSON),
    required("due_at", Timestamp, index=True),
    required("attempts", Integer),
)

messages = Table(
    "messages",
    schema,
    thread_column(primary_key=True),
    Column("seq", Integer, primary_key=True, autoincrement=False),
    required("owner_id", String),
    Column("run_id", String),
    required("fingerprint", BigInteger),
    required("message_id", String),
    required("created_at", Timestamp),
    required("content", CompressedMessage),
)

branches = Table(
    "branches",
    schema,
    thread_column(primary_key=True),
    Column("parent_id", String, primary_key=True),
    Column("message_id", String, primary_key=True),
    required("position", Integer),
    required("checkpoint_id", String),
    required("messages", JSON),
    Column("title", String),
    required("title_source", Integer),
)

started_calls = Table(
    "started_calls",
    schema,
    Column("mark_id", Integer, primary_key=True),
    run_column(),
    required("owner_id", String),
    required("attempt", Integer),
    required("call_id", String),
    required("digest", String),
    Column("task_id", String),  # of the lead agent's task, also for a call by its sub-agent
)

feedback = Table(
    "feedback",
    schema,
    Column("feedback_id", String, primary_key=True),
    run_column(),
    required("thread_id", String, index=True),
    required("owner_id", String),
    Column("message_id", String),
    required("rating", Integer),
    Column("comment", String),
    required("created_at", Timestamp),
)


channel_statuses = Table(
    "channel_statuses",
    schema,
    Column("channel", String, primary_key=True),
    required("state", String(20), server_default="starting"),
    Column("error", String),
    Column("bot_name", String),
    Column("restart_asked_at", Timestamp),
)

channel_codes = Table(
    "channel_codes",
    schema,
    Column("digest", String, primary_key=True),
    required("channel", String),
    owner_column(),
    required("expires_at", Timestamp),
)

channel_links = Table(
    "channel_links",
    schema,
    Column("channel", String, primary_key=True),
    Column("sender_id", String, primary_key=True),
    required("link_id", String),
    required("sender_name", String),
    owner_column(),
    required("created_at", Timestamp),
    Column("chat_id", String),
    required("locale", String, server_default=""),
)

channel_conversations = Table(
    "channel_conversations",
    schema,
    Column("address", String, primary_key=True),
    owner_column(),
    required("thread_id", String),
    Column("model_name", String),
)

channel_exchanges = Table(
    "channel_exchanges",
    schema,
    Column("channel", String, primary_key=True),
    Column("event_id", String, primary_key=True),
    Column("message", JSON(none_as_null=True)),
    required("created_at", Timestamp, index=True),
    *(Column(name, String) for name in ("notice", "owner_id", "run_id", "reply_id")),
    required("parts_sent", Integer),
    Column("cron_id", String, ForeignKey("crons.cron_id", ondelete="CASCADE")),
    index_where_set("channel_exchanges", "cron_id"),
)

crons = Table(
    "crons",
    schema,
    Column("cron_id", String, primary_key=True),
    required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), index=True),
    required("assistant_id", String),  # It stays when the assistant is deleted, and the cron is paused.
    Column("thread_id", String, ForeignKey("threads.thread_id", ondelete="CASCADE"), index=True),
    required("schedule", String),
    required("timezone", String),
    required("payload", JSON),
    required("metadata", JSON),
    required("enabled", Boolean),
    Column("on_run_completed", String),
    Column("end_time", Timestamp),
    Column("next_run_date", Timestamp, index=True),
    Column("actor_claims", JSON(none_as_null=True)),
    required("created_at", Timestamp),
    required("updated_at", Timestamp),
    Column("last_error", String),
    required("actor_id", String, server_default=""),
    Column("last_error_code", String),
    Column("last_error_params", JSON(none_as_null=True)),
    Column("last_run_id", String),
    Column("deliver_to", String),
    Column("delivery_error", JSON(none_as_null=True)),
)

store_items = Table(
    "store_items",
    schema,
    required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    Column("namespace", String, primary_key=True),
    Column("key", String, primary_key=True),
    required("created_at", Timestamp),
    required("updated_at", Timestamp),
    Column("ttl_minutes", Float),
    Column("expires_at", Timestamp),
    required("value", JSON),
    Column("vectors", LargeBinary),
    index_where_set("store_items", "expires_at"),
)
