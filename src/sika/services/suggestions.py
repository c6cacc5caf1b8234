"""Follow-up questions for a thread, paid for from the principal's budget."""

from collections.abc import Sequence
from dataclasses import dataclass

from sika.agent.lead import LeadAgent
from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.runtime.runs.limits import require_tokens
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
        await self._database.read(require_tokens, principal.user_id, settings.limits)
        count = min(count, settings.suggestions.max_suggestions)
        questions, spent = await self._agent.suggest(turns, count, model_name)
        await self._database.write(usage.add_to_day, principal.user_id, spent)
        return questions
