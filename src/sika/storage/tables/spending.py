"""The tables of what users spend, and may spend."""

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    String,
    Table,
)

from sika.storage.tables.base import (
    required,
    schema,
)

daily_usage = Table(
    "daily_usage",
    schema,
    required("owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    Column("day", String, primary_key=True),
    Column("model", String, primary_key=True),
    required("calls", BigInteger),
    required("input_tokens", BigInteger),
    required("output_tokens", BigInteger),
    required("cached_tokens", BigInteger, server_default="0"),
    required("cache_write_tokens", BigInteger, server_default="0"),
    required("reasoning_tokens", BigInteger, server_default="0"),
    required("estimated_calls", BigInteger, server_default="0"),
)
