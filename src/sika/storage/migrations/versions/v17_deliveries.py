"""A cron can send its results to a chat app, and a link knows its sender's direct chat with the bot."""

import sqlalchemy as sa
from alembic import op

revision = "17"
down_revision = "16"

_LINKS = sa.table("channel_links", *map(sa.column, ("channel", "sender_id", "chat_id")))
_CONVERSATIONS = sa.table("channel_conversations", sa.column("address"))


def upgrade() -> None:
    op.add_column("crons", sa.Column("deliver_to", sa.String))
    op.add_column("crons", sa.Column("delivery_error", sa.JSON))
    op.add_column("channel_links", sa.Column("chat_id", sa.String))
    op.add_column("channel_links", sa.Column("locale", sa.String, nullable=False, server_default=""))
    with op.batch_alter_table("channel_exchanges") as exchanges:
        exchanges.add_column(sa.Column("cron_id", sa.String))
        exchanges.create_foreign_key(
            "channel_exchanges_cron_id_fkey", "crons", ["cron_id"], ["cron_id"], ondelete="CASCADE"
        )
    is_set = sa.text("cron_id IS NOT NULL")
    op.create_index(
        "channel_exchanges_by_cron_id",
        "channel_exchanges",
        ["cron_id"],
        sqlite_where=is_set,
        postgresql_where=is_set,
    )
    _find_direct_chats()


def _find_direct_chats() -> None:
    """Reads them off the conversations. A group's has a topic or, on Telegram, a negative id."""
    for address in op.get_bind().scalars(sa.select(_CONVERSATIONS.c.address)).all():
        match address.split("/"):
            case [channel, chat_id, "", sender_id] if not chat_id.startswith("-"):
                link = (_LINKS.c.channel == channel) & (_LINKS.c.sender_id == sender_id)
                op.execute(_LINKS.update().where(link).values(chat_id=chat_id))
