"""Makes one call to a model, and puts its chunks together into a reply."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from copy import copy
from typing import Any

import orjson
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphBubbleUp

from sika.errors import LimitError
from sika.models import tokens
from sika.models.failures import ModelCallError
from sika.models.model import Model
from sika.models.surrogates import repair_surrogates

_NOTICE_SECONDS = 10
# The share of a window that a prompt may take, where nobody else checks. The rest is for the reply.
_PROMPT_SHARE = 0.95


async def stream_reply(
    model: Model,
    messages: Sequence[BaseMessage],
    *,
    bound: Runnable[Any, Any] | None = None,
    config: RunnableConfig | None = None,
    on_wait: Callable[[float], None] = lambda seconds: None,
) -> AIMessage:
    """Streams one call and returns the whole reply. Raises ModelCallError.

    `bound` is the chat model with its tools. `on_wait` is told the seconds of each long pause.
    """
    chunks: list[Any] = []
    try:
        if model.provider.cuts_long_prompts:
            _require_room(model, messages, getattr(bound, "kwargs", {}).get("tools", ()))
        async with watchdog(model.chunk_timeout, on_wait) as on_progress:
            async for chunk in (bound or model.chat).astream([*map(_with_own_blocks, messages)], config):
                chunks.append(chunk)
                on_progress()
    except (GraphBubbleUp, LimitError):
        raise
    except Exception as error:
        raise ModelCallError(model.settings, error, _assemble(chunks) if chunks else None) from error
    return _assemble(chunks)


def _with_own_blocks(message: BaseMessage) -> BaseMessage:
    """Copies a message's content blocks, which runs and readers share.

    Some model classes write into them, as Anthropic's does to mark the end of a cached prompt on Bedrock.
    """
    if isinstance(message.content, str):
        return message
    return message.model_copy(update={"content": [*map(copy, message.content)]})


def _require_room(model: Model, messages: Sequence[BaseMessage], tools: Sequence[Any]) -> None:
    size = tokens.of_request(messages, (), tokens.at_most) + tokens.of_request((), tools)
    if size > model.window * _PROMPT_SHARE:
        raise ContextOverflowError(
            f"The prompt has about {size} tokens, and the server gives this model a window of {model.window}."
        )


@asynccontextmanager
async def watchdog(
    seconds: float | None, on_wait: Callable[[float], None]
) -> AsyncIterator[Callable[[], None]]:
    """Yields a function to call at each sign of progress, and raises TimeoutError after `seconds` of none.

    One timer looks at the clock now and then, which is cheaper than a new deadline for each chunk.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle
    limit, last = seconds or float("inf"), loop.time()

    def on_progress() -> None:
        nonlocal last
        last = loop.time()

    def check() -> None:
        nonlocal timer
        if (quiet := loop.time() - last) >= limit:
            deadline.reschedule(loop.time())
            return
        timer = loop.call_later(min(_NOTICE_SECONDS, limit - quiet), check)
        if quiet >= _NOTICE_SECONDS:
            on_wait(quiet)

    async with asyncio.timeout(None) as deadline:
        timer = loop.call_later(min(_NOTICE_SECONDS, limit), check)
        try:
            yield on_progress
        finally:
            timer.cancel()


def _assemble(chunks: Sequence[AIMessage]) -> AIMessage:
    first, *rest = chunks
    if not isinstance(first, AIMessageChunk):
        return first
    whole = add_ai_message_chunks(first, *(chunk for chunk in rest if isinstance(chunk, AIMessageChunk)))
    reply = message_chunk_to_message(whole)
    assert isinstance(reply, AIMessage)
    reply.content = _mend_strings(reply.content)
    reply.additional_kwargs = _mend_strings(reply.additional_kwargs)
    if not whole.tool_call_chunks:
        return reply
    # LangChain closes arguments that were cut off, which would turn `rm -r /a/b` into `rm -r /a`.
    reply.tool_calls, reply.invalid_tool_calls = [], []
    for raw in _mend_strings(whole.tool_call_chunks):
        if isinstance(arguments := _parse_arguments(raw["args"]), dict):
            reply.tool_calls.append(tool_call(name=raw["name"] or "", args=arguments, id=raw["id"]))
        else:
            invalid = invalid_tool_call(name=raw["name"], args=raw["args"], id=raw["id"])
            reply.invalid_tool_calls.append(invalid)
    return reply


def _mend_strings(value: Any) -> Any:
    """Joins the characters that were split between two chunks, in every text inside `value`."""
    if isinstance(value, list):
        return [*map(_mend_strings, value)]
    if isinstance(value, dict):
        return {key: _mend_strings(item) for key, item in value.items()}
    return repair_surrogates(value) if isinstance(value, str) else value


def _parse_arguments(arguments: str | None) -> object:
    try:
        # Not strict, because models put raw line breaks into strings.
        parsed = json.loads((arguments or "").strip() or "{}", strict=False)
        if isinstance(parsed, str):  # Some servers encode the arguments twice.
            parsed = json.loads(parsed, strict=False)
        orjson.dumps(parsed)  # Fails for what could not be stored, such as half a surrogate pair.
    except (ValueError, TypeError, RecursionError):
        return None
    return {} if parsed is None else parsed
