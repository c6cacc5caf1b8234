"""A user's own memory: facts, personal instructions, and the switch for both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.services.authorization import Authorizer
from sika.storage import memory
from sika.storage.database import Database
from sika.storage.records import Fact, Memory


@dataclass(frozen=True)
class MemoryService:
    """Each method returns the memory as it then is."""

    _config: LiveConfig
    _authorizer: Authorizer
    _database: Database

    async def get(self, principal: Principal) -> Memory:
        await self._authorizer.authorize(principal, "memory", "read")
        return await self._database.read(memory.of, principal.user_id)

    async def set_preferences(self, principal: Principal, **changes: Any) -> Memory:
        return await self._write(principal, memory.set_preferences, **changes)

    async def add(self, principal: Principal, fact: Fact) -> Memory:
        return await self._write(principal, memory.add, fact, self._config.settings.memory.max_facts)

    async def change(self, principal: Principal, fact_id: str, **changes: Any) -> Memory:
        return await self._write(principal, memory.change, fact_id, **changes)

    async def delete(self, principal: Principal, fact_id: str) -> Memory:
        return await self._write(principal, memory.delete, fact_id)

    async def replace(
        self, principal: Principal, facts: Sequence[Fact], *, over_limit: int = 0, **preferences: Any
    ) -> Memory:
        def replace(db: Connection, owner_id: str) -> None:
            memory.replace_all(db, owner_id, facts, self._config.settings.memory.max_facts + over_limit)
            memory.set_preferences(db, owner_id, **preferences)

        return await self._write(principal, replace)

    async def _write(
        self, principal: Principal, query: Callable[..., object], *given: Any, **named: Any
    ) -> Memory:
        await self._authorizer.authorize(principal, "memory", "update")

        def write(db: Connection) -> Memory:
            query(db, principal.user_id, *given, **named)
            return memory.of(db, principal.user_id)

        return await self._database.write(write)
