"""The quota on each user's files, `limits.disk_bytes`. Files count for whoever owns the thread or project."""

import asyncio
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from sika.config.live import LiveConfig
from sika.errors import TooLargeError


class DiskQuota:
    """Measures the disk itself, since code in the sandbox writes files that no table knows of."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def limit(self) -> int | None:
        return self._config.settings.limits.disk_bytes

    async def used(self, owner_id: str) -> int:
        return await asyncio.to_thread(bytes_in, self._config.locations.home / "users" / owner_id)

    async def require_room(self, owner_id: str, more: int | Path = 1) -> None:
        """Raises unless the user has room for so many more bytes, or for a copy of that folder."""
        if not (limit := self.limit):
            return
        size = await asyncio.to_thread(bytes_in, more) if isinstance(more, Path) else more
        if size and (used := await self.used(owner_id)) + size > limit:
            raise TooLargeError(
                f"There is no room for this: the owner's files take {used} of the {limit} bytes that a user "
                "may have (limits.disk_bytes). Delete files or chats first."
            ).coded("disk_quota", used=used, limit=limit)

    @asynccontextmanager
    async def room_for(self, owner_id: str, size: int) -> AsyncIterator[None]:
        """Like `require_room`, and keeps the user's other uploads to this process from taking the room."""
        turn = asyncio.Lock()
        async with self._turns.setdefault(owner_id, turn) if self.limit else turn:
            await self.require_room(owner_id, size)
            yield


def bytes_in(folder: Path) -> int:
    """`du` copes with links, with any depth, and with files that go while it counts. It still gives a sum."""
    printed = subprocess.run(["du", "-sk", folder], capture_output=True, check=False).stdout
    return int(printed.split()[0]) * 1024 if printed else 0
