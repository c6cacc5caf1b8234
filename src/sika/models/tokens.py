"""Estimates tokens from text, for when a provider has not counted them."""

import string
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

_PER_MESSAGE = 4
PER_IMAGE = 1000
_DIGITS = string.digits.encode()


def by_characters(text: str) -> int:
    """Counts a token for four bytes, since a Chinese character is about one and a Latin one a quarter."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 4


def at_most(text: str) -> int:
    """Estimates high. Many open models spend a token on each digit, and on what stands between numbers."""
    data = text.encode(errors="replace")
    digits = len(data) - len(data.translate(None, _DIGITS))
    return min(len(data), len(data) * 2 // 7 + digits)


def of_message(message: BaseMessage, count: Callable[[str], int] = by_characters) -> int:
    """Estimates a message's tokens, with its images and tool calls. `count` measures text."""
    content, size = message.content, _PER_MESSAGE
    if isinstance(content, list):
        blocks = [block for block in content if isinstance(block, dict)]
        size += PER_IMAGE * sum("image" in str(block.get("type")) for block in blocks)
        content = message.text
    if calls := message.__dict__.get("tool_calls"):
        size += count(str(calls))
    return size + count(content)


def of_request(
    messages: Sequence[BaseMessage], tools: Sequence[Any], count: Callable[[str], int] = by_characters
) -> int:
    return sum(of_message(message, count) for message in messages) + (count(str(tools)) if tools else 0)


def of_reasoning(reply: BaseMessage) -> int:
    """Estimates the tokens of a reply's reasoning, as far as the provider showed it."""
    return by_characters(reasoning_of(reply))


def reasoning_of(reply: BaseMessage) -> str:
    """Joins the reasoning of a reply or a chunk, which each provider puts in a place of its own."""
    texts = [reply.additional_kwargs.get("reasoning_content")]
    for block in reply.content if isinstance(reply.content, list) else ():
        if isinstance(block, dict):
            summary = (part.get("text") for part in block.get("summary") or () if isinstance(part, dict))
            texts += [block.get("thinking"), block.get("reasoning"), *summary]
    return "".join(text for text in texts if isinstance(text, str))


def has_output(reply: BaseMessage) -> bool:
    """Whether the model has written anything. A reply's first chunk often has nothing but the role."""
    calls = (getattr(reply, name, None) for name in ("tool_calls", "invalid_tool_calls", "tool_call_chunks"))
    return bool(reply.content or reply.additional_kwargs.get("reasoning_content") or any(calls))
