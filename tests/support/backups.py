"""A small home to back up, and a report that listens."""

import asyncio

from sika.config.settings import DatabaseSettings
from sika.storage import threads, users
from sika.storage.database import Database


class Told(list):
    """A report that keeps the messages, and can act when a stage begins."""

    def __init__(self, at=None):
        self._at = at or {}

    message = list.append

    def progress(self, stage, *_):
        self._at.pop(stage, lambda: None)()


def make_home(home):
    """Has the threads `a` and `b`, each with a file."""
    home.mkdir()

    async def fill():
        async with Database.open(home, DatabaseSettings()) as database:
            owner = await database.write(users.sole_user)
            for thread_id in "ab":
                await database.write(threads.create, owner.user_id, thread_id, {})
                workspace(home, thread_id).mkdir(parents=True)
                (workspace(home, thread_id) / "notes.txt").write_text(thread_id)

    asyncio.run(fill())
    return home


def workspace(home, thread_id="a"):
    return home / "users" / "default" / "threads" / thread_id / "user-data" / "workspace"
