"""The table of users' own credentials for MCP servers."""

from sqlalchemy import Column, ForeignKey, LargeBinary, String, Table

from sika.storage.sql import Timestamp
from sika.storage.tables.base import index_where_set, required, schema

credentials = Table(
    "credentials",
    schema,
    required("user_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    required("server", String, primary_key=True),
    required("key", String, primary_key=True),
    required("encrypted", LargeBinary),
    Column("expires_at", Timestamp),
    index_where_set("credentials", "expires_at"),
)
