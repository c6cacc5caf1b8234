"""Chats as lines of a list."""

from datetime import datetime

from sika.cli.chat.server import Json
from sika.cli.chat.text import one_line

_STATES = {"busy": "running", "interrupted": "waiting", "error": "failed"}


def columns(chat: Json) -> tuple[str, str, str]:
    """Gives when a chat last changed, in local time, its state and its title."""
    changed = datetime.fromisoformat(chat["updated_at"]).astimezone()
    return f"{changed:%Y-%m-%d %H:%M}", _STATES.get(chat["status"], "idle"), one_line(chat["title"] or "")
