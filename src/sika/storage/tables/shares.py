"""The table of links to chats."""

from sqlalchemy import JSON, Boolean, Column, String, Table

from sika.storage.sql import Timestamp
from sika.storage.tables.base import required, schema, thread_column

# A share has no owner of its own. It belongs to whoever has its thread.
shares = Table(
    "shares",
    schema,
    Column("share_id", String, primary_key=True),
    thread_column(index=True),
    Column("title", String),
    required("is_public", Boolean),
    required("files", JSON),
    required("created_at", Timestamp),
    required("messages", JSON),
)
