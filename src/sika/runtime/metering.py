"""Counts the tokens of every model call inside a run, streamed or not, and holds it to its budget."""

import asyncio
from collections.abc import Callable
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

    def __init__(self, tokens_left: int | None, on_first_token: Callable[[], None]) -> None:
        self._on_first_token: Callable[[], None] | None = on_first_token
        self._tokens_left = tokens_left
        self.entries: list[Json] = []
        self._calls: dict[UUID, tuple[str, str]] = {}
        self._loop = asyncio.get_running_loop()
        self.callers: dict[UUID, asyncio.Task[Any]] = {}  # the task that waits for each unfinished call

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
        self._calls[run_id] = usage.model_of(metadata), caller
        if task := asyncio._get_running_loop() is self._loop and asyncio.current_task():
            self.callers[run_id] = task

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        if self._on_first_token and self._is_seen(run_id) and (token or _has_more_than_text(chunk)):
            self._on_first_token()
            self._on_first_token = None

    def _is_seen(self, call_id: UUID) -> bool:
        """A summary or a title streams too, but not to the user."""
        return call_id in self._calls and self._calls[call_id][1] != usage.MIDDLEWARE

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self.callers.pop(run_id, None)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        self.callers.pop(run_id, None)
        source, generations = (
            self._calls.pop(run_id, None),
            [g for group in response.generations for g in group],
        )
        if source and generations and isinstance(generation := generations[0], ChatGeneration):
            self.entries.append(usage.of_reply(generation.message, *source))


def _has_more_than_text(chunk: Any) -> bool:
    """Reasoning or a tool call. A reply's first chunk often has nothing but the role."""
    message = getattr(chunk, "message", None)
    return bool(getattr(message, "tool_call_chunks", None) or getattr(message, "additional_kwargs", None))
