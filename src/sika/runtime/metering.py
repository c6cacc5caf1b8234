"""Counts the tokens of every model call inside a run, streamed or not, and holds it to its budget."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGeneration, LLMResult

from sika.runtime.limits import BudgetSpentError
from sika.storage import usage
from sika.storage.records import Json


class Meter(BaseCallbackHandler):
    run_inline = True
    ignore_chain = True
    raise_error = True

    def __init__(self, tokens_left: int | None) -> None:
        self._tokens_left = tokens_left
        self.entries: list[Json] = []
        self._calls: dict[UUID, tuple[str, str]] = {}

    def on_chat_model_start(
        self,
        *args: Any,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: Json | None = None,
        **kwargs: Any,
    ) -> None:
        if self._tokens_left is not None and usage.total(self.entries)["total_tokens"] >= self._tokens_left:
            raise BudgetSpentError
        agent = usage.SUBAGENT if (metadata or {}).get(usage.SUBAGENT_MARK) else usage.LEAD_AGENT
        caller = usage.MIDDLEWARE if usage.ASIDE_TAG in (tags or ()) else agent
        self._calls[run_id] = str((metadata or {}).get("ls_model_name", "unknown")), caller

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        source, generations = (
            self._calls.pop(run_id, None),
            [g for group in response.generations for g in group],
        )
        if source and generations and isinstance(generation := generations[0], ChatGeneration):
            self.entries.append(usage.of_reply(generation.message, *source))
