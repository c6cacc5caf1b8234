"""Counts the tokens of every model call inside a run, streamed or not."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGeneration, LLMResult

from sika.storage import usage
from sika.storage.records import Json


class Meter(BaseCallbackHandler):
    run_inline = True
    ignore_chain = True

    def __init__(self) -> None:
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
        caller = usage.MIDDLEWARE if usage.ASIDE_TAG in (tags or ()) else usage.LEAD_AGENT
        self._calls[run_id] = str((metadata or {}).get("ls_model_name", "unknown")), caller

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        source, generation = self._calls.pop(run_id, None), response.generations[0][0]
        if source and isinstance(generation, ChatGeneration):
            self.entries.append(usage.of_reply(generation.message, *source))
