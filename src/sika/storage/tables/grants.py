"""The tables of whom agents and skills are shared with. A grant names either a user or a group."""

from typing import Any

from sqlalchemy import Boolean, Column, ForeignKey, String, Table

from sika.storage.tables.base import owner_column, required, schema


def _recipient_columns() -> list[Column[Any]]:
    return [
        Column("user_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), index=True),
        Column("group_id", String, ForeignKey("groups.group_id", ondelete="CASCADE"), index=True),
    ]


assistant_grants = Table(
    "assistant_grants",
    schema,
    required("assistant_id", String, ForeignKey("assistants.assistant_id", ondelete="CASCADE"), index=True),
    *_recipient_columns(),
)

# A user's skill is a folder, and has no row of its own. It is known by its owner and its name.
skill_grants = Table("skill_grants", schema, owner_column(), required("name", String), *_recipient_columns())

skill_switches = Table(
    "skill_switches",
    schema,
    required("user_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True),
    required(
        "owner_id", String, ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True, index=True
    ),
    required("name", String, primary_key=True),
    required("is_on", Boolean),
    required("digest", String),
)
