"""What one user may use of the server, and the counting of tokens. Every limit follows a run's actor."""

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

from sika.concurrency import is_running_on
from sika.config.live import LiveConfig
from sika.config.settings import LimitSettings
from sika.errors import ForbiddenError, LimitError
from sika.models import tokens
from sika.models.failures import may_have_been_billed
from sika.storage import runs, usage
from sika.storage.database import Database
from sika.storage.records import Json, Run, RunStatus, total_usage
from sika.storage.sql import lock_name


class BudgetSpentError(LimitError):
    code = "budget_spent"


def lock_limits(db: Connection, actor_id: str) -> None:
    """Keeps other transactions from using the same share of a limit. It comes before a thread's lock."""
    lock_name(db, f"limits of {actor_id}")


def require_room(db: Connection, actor_id: str, status: RunStatus, limits: LimitSettings) -> None:
    """Raises unless the user may have one more run that is running, or one more that is pending."""
    kind, limit = (
        ("active", limits.active_runs) if status is RunStatus.RUNNING else ("queued", limits.queued_runs)
    )
    if (load := runs.load_of(db, actor_id, status)) is None:
        raise ForbiddenError("This account is disabled.").coded("account_disabled")
    if load >= limit:
        raise LimitError(
            f"You have {limit} {kind} runs, which is the limit (limits.{kind}_runs). Wait, or cancel one."
        ).coded("too_many_runs", limit=limit)


def require_tokens(
    db: Connection, user_id: str, limits: LimitSettings, run_id: str = "", used: int = 0
) -> None:
    """Raises if today's budget is spent, counting what running runs have reserved. `run_id` has `used`."""
    if limits.daily_tokens:
        # In this order, a run that ends in between counts twice rather than not at all.
        reserved, spent = runs.reserved_tokens(db, user_id, run_id), used + usage.spent_today(db, user_id)
        if spent >= limits.daily_tokens:
            raise BudgetSpentError(
                "You have used today's tokens (limits.daily_tokens). The count starts again at 00:00 UTC."
            )
        if spent + reserved >= limits.daily_tokens:
            raise BudgetSpentError(
                "Your runs in progress need the rest of today's tokens (limits.daily_tokens)."
            ).coded("budget_reserved")


class OpenStreams:
    """Counts each user's responses that stay open: streams, waits and joins."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._open: Counter[str] = Counter()

    @contextmanager
    def one_more(self, user_id: str) -> Iterator[None]:
        if self._open[user_id] >= (limit := self._config.settings.limits.open_streams):
            raise LimitError(
                f"You have {limit} streams open, which is the limit (limits.open_streams). Close one."
            ).coded("too_many_streams")
        self._open[user_id] += 1
        try:
            yield
        finally:
            self._open[user_id] -= 1


@dataclass(frozen=True)
class _Call:
    model: str
    caller: str
    messages: Sequence[BaseMessage]
    tools: Sequence[Any]

    def spent(self, reply: BaseMessage | None = None, *, is_whole: bool = False) -> Json:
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
    """Counts the tokens of every model call in one attempt, whether it streams or not."""

    run_inline = True
    ignore_chain = True
    raise_error = True

    def __init__(self, on_first_token: Callable[[], None]) -> None:
        self._on_first_token: Callable[[], None] | None = on_first_token
        self._entries: list[Json] = []
        self._calls: dict[UUID, _Call] = {}  # unfinished
        self._loop = asyncio.get_running_loop()
        self.callers: dict[UUID, asyncio.Task[Any]] = {}  # the task that waits for each unfinished call

    def entries(self, without: UUID | None = None) -> list[Json]:
        """The usage so far, with unfinished calls: LangChain does not report each one that is cancelled."""
        return [*self._entries, *(call.spent() for id_, call in self._calls.copy().items() if id_ != without)]

    def forget(self, call_id: UUID) -> _Call | None:
        self.callers.pop(call_id, None)
        return self._calls.pop(call_id, None)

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
        agent = usage.SUBAGENT if (metadata or {}).get(usage.SUBAGENT_MARK) else usage.LEAD_AGENT
        caller = usage.MIDDLEWARE if usage.AUXILIARY_TAG in (tags or ()) else agent
        tools = (kwargs.get("invocation_params") or {}).get("tools") or ()
        self._calls[run_id] = _Call(usage.model_of(metadata), caller, messages[0], tools)
        if task := is_running_on(self._loop) and asyncio.current_task():
            self.callers[run_id] = task

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        call = self._calls.get(run_id)
        # A summary streams too, but not to the user.
        is_seen = call and call.caller != usage.MIDDLEWARE
        if self._on_first_token and is_seen and (token or _has_output(getattr(chunk, "message", None))):
            self._on_first_token()
            self._on_first_token = None

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        call, partial = self.forget(run_id), _reply_in(kwargs.get("response"))
        if call and (_has_output(partial) or may_have_been_billed(error)):
            self._entries.append(call.spent(partial))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if call := self.forget(run_id):
            self._entries.append(call.spent(_reply_in(response), is_whole=True))


@dataclass(eq=False)
class Budget(BaseCallbackHandler):
    """Refuses a model call once the actor's daily tokens are spent.

    Before each call it reserves, in the database, what the attempt has used plus the call's estimated input.
    So a user's runs share one budget, on whichever nodes they are. LangChain calls it in an OS thread.
    """

    _database: Database
    _run: Run
    _limits: LimitSettings
    _meter: Meter

    raise_error = True
    ignore_llm = ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    def on_chat_model_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        run, used, wanted = self._run, self._tokens(without=run_id), self._tokens()

        def reserve(db: Connection) -> None:
            lock_limits(db, run.actor_id)
            require_tokens(db, run.actor_id, self._limits, run.run_id, used)
            runs.set_reserved_tokens(db, run, wanted)

        try:
            self._database.write_blocking(reserve)
        except Exception:
            self._meter.forget(run_id)  # The call is not made.
            raise

    def on_tool_start(self, *_: Any, **__: Any) -> None:
        """Puts the reported usage in place of the estimate, which would stand while the tool runs."""
        self._database.write_blocking(runs.set_reserved_tokens, self._run, self._tokens())

    def _tokens(self, without: UUID | None = None) -> int:
        return total_usage(self._meter.entries(without))["total_tokens"]


def _reply_in(response: LLMResult | None) -> BaseMessage | None:
    generations = (generation for group in (response.generations if response else ()) for generation in group)
    return next((g.message for g in generations if isinstance(g, ChatGeneration)), None)


def _has_output(message: object) -> bool:
    """Whether a chunk has text, reasoning or a tool call. A reply's first often has nothing but the role."""
    return isinstance(message, AIMessageChunk) and tokens.has_output(message)
