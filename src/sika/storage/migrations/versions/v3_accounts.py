"""Logins, single sign-on, named tokens and usage by day."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("users", sa.Column("is_disabled", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("users", sa.Column("oauth_provider", sa.String))
    op.add_column("users", sa.Column("outside_identity", sa.String))
    op.create_index("ix_users_outside_identity", "users", ["outside_identity"], unique=True)

    op.add_column("tokens", sa.Column("kind", sa.String(20), nullable=False, server_default="personal"))
    op.add_column("tokens", sa.Column("name", sa.String, nullable=False, server_default=""))
    op.add_column("tokens", sa.Column("expires_at", sa.DateTime(timezone=True)))
    op.create_index("tokens_by_owner", "tokens", ["owner_id"])

    op.create_table(
        "login_attempts",
        sa.Column("account", sa.String, nullable=False),
        sa.Column("address", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, index=True),
    )
    op.create_table(
        "daily_usage",
        sa.Column(
            "owner_id", sa.String, sa.ForeignKey("users.user_id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("day", sa.String, primary_key=True),
        sa.Column("model", sa.String, primary_key=True),
        *(
            sa.Column(name, sa.BigInteger, nullable=False)
            for name in ("calls", "input_tokens", "output_tokens")
        ),
    )
    active = sa.text("status IN ('pending', 'running')")
    op.create_index(
        "runs_active_by_owner", "runs", ["owner_id", "status"], sqlite_where=active, postgresql_where=active
    )
