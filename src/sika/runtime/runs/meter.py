"""Counts the tokens of model calls, and what they cost."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables import RunnableLambda

from sika.concurrency import is_running_on
from sika.config.settings import ModelSettings
from sika.models import tokens
from sika.models.failures import may_have_been_billed
from sika.models.prices import Price, load_list
from sika.storage import usage
from sika.storage.records import Json, now, total_usage

T = TypeVar("T")

# In a run's `configurable`: the meter of its attempt.
METER_KEY = "__sika_meter"


@dataclass(frozen=True)
class _Spent:
    """The usage of one call. Each is priced by itself, since a price may depend on its size and its hour."""

    entry: Json
    price: Price
    at: datetime

    @cached_property
    def charged(self) -> Json:
        return self.price.charged(self.entry, self.at)


@dataclass(frozen=True)
class _Call:
    price: Price
    caller: str
    messages: Sequence[BaseMessage]
    tools: Sequence[Any]
    began_at: datetime = field(default_factory=now)

    def spent(self, reply: BaseMessage | None = None, *, is_whole: bool = False) -> _Spent:
        """What the provider reported, or an estimate: hanging up before the report must not be free."""
        reply = reply or AIMessage("")
        entry = usage.of_reply(reply, self.price.model, self.caller)
        if not (is_whole and (entry["input_tokens"] or entry["output_tokens"])):
            reasoning = tokens.of_reasoning(reply)
            entry |= {
                "estimated_calls": 1,
                "input_tokens": entry["input_tokens"] or tokens.of_request(self.messages, self.tools),
                "output_tokens": max(entry["output_tokens"], tokens.of_message(reply) + reasoning),
                "reasoning_tokens": max(entry["reasoning_tokens"], reasoning),
            }
        return _Spent(entry, self.price, self.began_at)


class Meter(BaseCallbackHandler):
    """Counts every model call in one attempt at a run, or in one piece of work outside a run."""

    run_inline = True
    ignore_chain = True
    raise_error = True

    def __init__(
        self, models: Sequence[ModelSettings], on_first_token: Callable[[], None] | None = None
    ) -> None:
        self._models = models
        self._on_first_token = on_first_token
        self._ended: list[_Spent] = []
        self._calls: dict[UUID, _Call] = {}  # unfinished
        self._loop = asyncio.get_running_loop()
        self.callers: dict[UUID, asyncio.Task[Any]] = {}  # the task that waits for each unfinished call

    async def watch(self, work: Callable[[], Awaitable[T]]) -> T:
        """Does work that is no part of a graph, and counts the model calls in it."""

        async def side_call(_: None) -> T:
            return await work()

        return await RunnableLambda[None, T](side_call).ainvoke(None, {"callbacks": [self]})

    def totals(self) -> dict[str, int]:
        return total_usage(spent.entry for spent in self._so_far())

    async def entries(self) -> list[Json]:
        """The usage and cost of each call so far."""
        await load_list(spent.price for spent in self._so_far())
        return self.entries_blocking()

    def entries_blocking(self, without: UUID | None = None) -> list[Json]:
        return [spent.charged for spent in self._so_far(without)]

    def _so_far(self, without: UUID | None = None) -> list[_Spent]:
        """Includes unfinished calls: LangChain does not report each one that is cancelled."""
        return [*self._ended, *(call.spent() for id_, call in self._calls.copy().items() if id_ != without)]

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
        price = Price.of_call(self._models, usage.model_of(metadata), metadata or {})
        self._calls[run_id] = _Call(price, caller, messages[0], tools)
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
            self._ended.append(call.spent(partial))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if call := self.forget(run_id):
            self._ended.append(call.spent(_reply_in(response), is_whole=True))


def _reply_in(response: LLMResult | None) -> BaseMessage | None:
    generations = (generation for group in (response.generations if response else ()) for generation in group)
    return next((g.message for g in generations if isinstance(g, ChatGeneration)), None)


def _has_output(message: object) -> bool:
    """Whether a chunk has text, reasoning or a tool call. A reply's first often has nothing but the role."""
    return isinstance(message, AIMessageChunk) and tokens.has_output(message)
