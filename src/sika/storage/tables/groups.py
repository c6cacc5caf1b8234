"""The tables of groups."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ForeignKey,
    String,
    Table,
)

from sika.storage.sql import Timestamp
from sika.storage.tables.base import (
    required,
    schema,
)

groups = Table(
    "groups",
    schema,
    Column("group_id", String, primary_key=True),
    required("name", String),
    required("allowed", JSON),
    required("sign_on_values", JSON),
    required("created_at", Timestamp),
)

group_members = Table(
    "group_members",
    schema,
    required("group_id", String, ForeignKey("groups.group_id", ondelete="CASCADE"), primary_key=True),
    required(
        "user_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True, index=True
    ),
    required("is_from_sign_on", Boolean),
)
