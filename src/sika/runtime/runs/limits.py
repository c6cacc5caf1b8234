"""What one user may use of the server.

Counts the tokens of every model call inside a run, streamed or not, and holds it to its budget.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from sqlalchemy import Connection

from sika.config.live import LiveConfig
from sika.config.settings import LimitSettings
from sika.errors import ForbiddenError, LimitError
from sika.models import tokens
from sika.models.failures import may_have_been_billed
from sika.storage import runs, usage
from sika.storage.records import Json, Run, RunStatus


class BudgetSpentError(LimitError):
    def __init__(self) -> None:
        super().__init__(
            "You have used today's tokens (limits.daily_tokens). The count starts again at 00:00 UTC."
        )


def require_room_for(db: Connection, run: Run, limits: LimitSettings) -> None:
    kind, limit = (
        ("active", limits.active_runs) if run.status is RunStatus.RUNNING else ("queued", limits.queued_runs)
    )
    if (load := runs.load_of(db, run.owner_id, run.status)) is None:
        raise ForbiddenError("This account is disabled.")
    if load >= limit:
        raise LimitError(
            f"You have {limit} {kind} runs, which is the limit (limits.{kind}_runs). Wait, or cancel one."
        )


def tokens_left(db: Connection, owner_id: str, limits: LimitSettings) -> int | None:
    return limits.daily_tokens and limits.daily_tokens - usage.spent_today(db, owner_id)


def require_tokens(db: Connection, owner_id: str, limits: LimitSettings) -> int | None:
    if (left := tokens_left(db, owner_id, limits)) is not None and left <= 0:
        raise BudgetSpentError
    return left


class OpenStreams:
    """Counts the responses that stay open: streams, waits and joins."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._open: Counter[str] = Counter()

    @contextmanager
    def one_more(self, owner_id: str) -> Iterator[None]:
        if self._open[owner_id] >= (limit := self._config.settings.limits.open_streams):
            raise LimitError(
                f"You have {limit} streams open, which is the limit (limits.open_streams). Close one."
            )
        self._open[owner_id] += 1
        try:
            yield
        finally:
            self._open[owner_id] -= 1


@dataclass(frozen=True)
class _Call:
    model: str
    caller: str
    messages: Sequence[BaseMessage]
    tools: Sequence[Any]

    def spent(self, reply: BaseMessage | None, *, is_whole: bool) -> Json:
        """What the provider reported, or an estimate: hanging up before the report must not be free."""
        reply = reply or AIMessage("")
        entry = usage.of_reply(reply, self.model, self.caller)
        if is_whole and (entry["input_tokens"] or entry["output_tokens"]):
            return entry
        reasoning = tokens.of_reasoning(reply)
        return entry | {
            "estimated_calls": 1,
            "input_tokens": entry["input_tokens"] or tokens.of_request(self.messages, self.tools),
            "output_tokens": max(entry["output_tokens"], tokens.of_message(reply) + reasoning),
            "reasoning_tokens": max(entry["reasoning_tokens"], reasoning),
        }


class Meter(BaseCallbackHandler):
    run_inline = True
    ignore_chain = True
    raise_error = True

    def __init__(self, tokens_left: int | None, on_first_token: Callable[[], None]) -> None:
        self._on_first_token: Callable[[], None] | None = on_first_token
        self._tokens_left = tokens_left
        self._entries: list[Json] = []
        self._calls: dict[UUID, _Call] = {}  # unfinished
        self._loop = asyncio.get_running_loop()
        self.callers: dict[UUID, asyncio.Task[Any]] = {}  # the task that waits for each unfinished call

    @property
    def entries(self) -> list[Json]:
        """With the calls that never ended: LangChain does not report every one that is cancelled."""
        return [*self._entries, *(call.spent(None, is_whole=False) for call in self._calls.values())]

    def on_chat_model_start(
        self,
        serialized: Json,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: Json | None = None,
        **kwargs: Any,
    ) -> None:
        if self._tokens_left is not None and usage.total(self._entries)["total_tokens"] >= self._tokens_left:
            raise BudgetSpentError
        agent = usage.SUBAGENT if (metadata or {}).get(usage.SUBAGENT_MARK) else usage.LEAD_AGENT
        caller = usage.MIDDLEWARE if usage.AUXILIARY_TAG in (tags or ()) else agent
        tools = (kwargs.get("invocation_params") or {}).get("tools") or ()
        self._calls[run_id] = _Call(usage.model_of(metadata), caller, messages[0], tools)
        if task := asyncio._get_running_loop() is self._loop and asyncio.current_task():
            self.callers[run_id] = task

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        if self._on_first_token and self._is_seen(run_id) and (token or _has_more_than_text(chunk)):
            self._on_first_token()
            self._on_first_token = None

    def _is_seen(self, call_id: UUID) -> bool:
        """A summary or a title streams too, but not to the user."""
        return call_id in self._calls and self._calls[call_id].caller != usage.MIDDLEWARE

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self.callers.pop(run_id, None)
        call, partial = self._calls.pop(run_id, None), _reply_in(kwargs.get("response"))
        if call and (
            (isinstance(partial, AIMessageChunk) and tokens.has_output(partial))
            or may_have_been_billed(error)
        ):
            self._entries.append(call.spent(partial, is_whole=False))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        self.callers.pop(run_id, None)
        if call := self._calls.pop(run_id, None):
            self._entries.append(call.spent(_reply_in(response), is_whole=True))


def _reply_in(response: LLMResult | None) -> BaseMessage | None:
    generations = (generation for group in (response.generations if response else ()) for generation in group)
    return next((g.message for g in generations if isinstance(g, ChatGeneration)), None)


def _has_more_than_text(chunk: Any) -> bool:
    """Reasoning or a tool call. A reply's first chunk often has nothing but the role."""
    message = getattr(chunk, "message", None)
    return bool(getattr(message, "tool_call_chunks", None) or getattr(message, "additional_kwargs", None))
