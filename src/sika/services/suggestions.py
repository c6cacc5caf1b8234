"""Follow-up questions for a thread, paid for from the principal's budget."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from sika.agent.lead import LeadAgent
from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.runtime.runs.budgets import budgets_of, require_budgets
from sika.runtime.runs.meter import Meter
from sika.runtime.threads import transcript
from sika.services.threads import ThreadService
from sika.storage import usage
from sika.storage.database import Database


@dataclass(frozen=True)
class SuggestionService:
    _config: LiveConfig
    _database: Database
    _threads: ThreadService
    _agent: LeadAgent
    _turns: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    async def suggest(
        self,
        principal: Principal,
        thread_id: str,
        turns: Sequence[tuple[str, str]] | None,
        count: int,
        model_name: str | None,
    ) -> list[str]:
        """Suggests what to ask after `turns`, which are roles with their text, or after the thread's own."""
        thread, settings = await self._threads.get(principal, thread_id), self._config.settings
        if turns is None:
            said = transcript.messages_in(await self._threads.values(principal, thread))
            turns = [(m.type, str(m.text)) for m in said if m.type in ("human", "ai") and m.text]
        if not (settings.suggestions.enabled and turns):
            return []
        count, turn = min(count, settings.suggestions.max_suggestions), asyncio.Lock()
        user_id, meter = principal.user_id, Meter(settings.models)
        held_to = await self._database.read(budgets_of, user_id, settings.limits)
        # With a budget, one at a time, so that each sees what the last one spent.
        async with self._turns.setdefault(user_id, turn) if held_to else turn:
            await self._database.read(require_budgets, user_id, held_to)
            try:
                return await meter.watch(lambda: self._agent.suggest(turns, count, model_name))
            finally:
                await self._database.write(usage.add_to_day, user_id, await meter.entries())
