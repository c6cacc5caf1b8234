"""The quota on each user's files, `limits.disk_bytes`: those of their threads, links, projects and skills."""

import asyncio
import subprocess
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from sika.config.live import LiveConfig
from sika.errors import TooLargeError

# Takes the size of all that is to be written, and raises if that does not fit.
RoomCheck = Callable[[int], None]


def any_size(size: int) -> None:
    """The `RoomCheck` of files that no quota covers."""


class DiskQuota:
    """Measures the disk itself, since code in the sandbox writes files that no table knows of."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def limit(self) -> int | None:
        return self._config.settings.limits.disk_bytes

    async def used(self, owner_id: str) -> int:
        return await asyncio.to_thread(bytes_in, [self._config.locations.home / "users" / owner_id])

    async def require_room(self, owner_id: str, size: int) -> None:
        if size and (limit := self.limit):
            _require_room(await self.used(owner_id), limit, size)

    @asynccontextmanager
    async def writing(self, owner_id: str) -> AsyncIterator[RoomCheck]:
        """Gives a check of the user's room, and keeps their other writes in this process from taking it."""
        if not (limit := self.limit):
            yield any_size
            return
        async with self._turns.setdefault(owner_id, asyncio.Lock()):
            yield partial(_require_room, await self.used(owner_id), limit)

    @asynccontextmanager
    async def room_for(self, owner_id: str, more: int | Sequence[Path]) -> AsyncIterator[None]:
        """Like `writing`, for a known number of bytes or for a copy of some folders."""
        async with self.writing(owner_id) as require_room:
            if self.limit:
                require_room(more if isinstance(more, int) else await asyncio.to_thread(bytes_in, more))
            yield


def _require_room(used: int, limit: int, size: int) -> None:
    if size and used + size > limit:
        raise TooLargeError(
            f"There is no room for this: the owner's files take {used} of the {limit} bytes that a user "
            "may have (limits.disk_bytes). Delete files or chats first."
        ).coded("disk_quota", used=used, limit=limit)


def bytes_in(folders: Sequence[Path]) -> int:
    """`du` copes with links, with any depth, and with files that go while it counts. It still gives a sum."""
    if not folders:
        return 0
    printed = subprocess.run(["du", "-skc", *folders], capture_output=True, check=False).stdout
    return int(printed.splitlines()[-1].split()[0]) * 1024 if printed else 0
