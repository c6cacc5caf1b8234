"""The tables of what users spend, and may spend. Money is in billionths of its currency."""

from sqlalchemy import BigInteger, Boolean, Column, Float, ForeignKey, Index, String, Table

from sika.storage.sql import Timestamp
from sika.storage.tables.base import required, schema

daily_usage = Table(
    "daily_usage",
    schema,
    Column("owner_id", String, primary_key=True),  # The row stays when the user is deleted.
    Column("day", String, primary_key=True),
    Column("model", String, primary_key=True),
    Column("currency", String, primary_key=True),  # empty for calls with no known price
    required("calls", BigInteger),
    required("input_tokens", BigInteger),
    required("output_tokens", BigInteger),
    required("cached_tokens", BigInteger, server_default="0"),
    required("cache_write_tokens", BigInteger, server_default="0"),
    required("reasoning_tokens", BigInteger, server_default="0"),
    required("estimated_calls", BigInteger, server_default="0"),
    required("cost", BigInteger, server_default="0"),
    Index("daily_usage_by_day", "day"),
)

# What users spent while they were members, so that joining or leaving does not move a group's count.
group_usage = Table(
    "group_usage",
    schema,
    required("group_id", String, ForeignKey("groups.group_id", ondelete="CASCADE"), primary_key=True),
    Column("day", String, primary_key=True),
    Column("currency", String, primary_key=True),
    required("tokens", BigInteger),
    required("cost", BigInteger),
)

# The names under which reports show those who are gone.
deleted_users = Table(
    "deleted_users", schema, Column("user_id", String, primary_key=True), required("email", String)
)

budgets = Table(
    "budgets",
    schema,
    Column("budget_id", String, primary_key=True),
    Column("user_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), index=True),
    Column("group_id", String, ForeignKey("groups.group_id", ondelete="CASCADE"), index=True),
    required("is_shared", Boolean),
    required("unit", String),
    required("amount", BigInteger),
    required("period", String),
    required("warn_at", Float),
    required("created_at", Timestamp),
)
