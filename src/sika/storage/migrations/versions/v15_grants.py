"""Whom agents and skills are shared with, and which skills each user has switched on or off."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "15"
down_revision = "14"


def _reference(name: str, target: str, **options: Any) -> sa.Column[str]:
    return sa.Column(name, sa.String, sa.ForeignKey(target, ondelete="CASCADE"), **options)


def upgrade() -> None:
    op.create_table(
        "assistant_grants",
        _reference("assistant_id", "assistants.assistant_id", nullable=False, index=True),
        _reference("user_id", "users.user_id", index=True),
        _reference("group_id", "groups.group_id", index=True),
    )
    op.create_table(
        "skill_grants",
        _reference("owner_id", "users.user_id", nullable=False, index=True),
        sa.Column("name", sa.String, nullable=False),
        _reference("user_id", "users.user_id", index=True),
        _reference("group_id", "groups.group_id", index=True),
    )
    op.create_table(
        "skill_switches",
        _reference("user_id", "users.user_id", primary_key=True),
        _reference("owner_id", "users.user_id", primary_key=True, index=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("is_on", sa.Boolean, nullable=False),
        sa.Column("digest", sa.String, nullable=False),
    )
