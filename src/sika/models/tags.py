"""Separates reasoning and tool calls from the text of a reply, where a server has left them in tags.

Some models begin their answer with reasoning between `<think>` tags. Many open models write a call as JSON
between `<tool_call>` tags, and count on the server to parse it.
"""

import json
import re
from typing import Literal

from sika.storage.records import Json

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
_CALL_OPEN, _CALL_CLOSE, _FENCE = "<tool_call>", "</tool_call>", "```"
_CALL_NAME = re.compile(r'\s*\{\s*"name"\s*:\s*"([^"]*)"')


class ThinkTagSplitter:
    """Separates reasoning from the answer as text arrives, wherever the pieces happen to be cut."""

    def __init__(self) -> None:
        self._stage: Literal["start", "thinking", "after", "answer"] = "start"
        self._held = ""

    def split(self, text: str, *, last: bool = False) -> tuple[str, str]:
        """Returns reasoning and answer. Text that may be half a tag is held for the next call."""
        text, self._held, reasoning = self._held + text, "", ""
        if self._stage == "start":
            opening = text.lstrip()
            if opening.startswith(THINK_OPEN):
                self._stage, text = "thinking", opening.removeprefix(THINK_OPEN)
            elif THINK_OPEN.startswith(opening) and not last:
                self._held, text = text, ""
            else:
                self._stage = "answer"
        if self._stage == "thinking":
            reasoning, closed, text = text.partition(THINK_CLOSE)
            if closed:
                self._stage = "after"
            elif not last and (cut := reasoning.rfind("<")) >= 0 and THINK_CLOSE.startswith(reasoning[cut:]):
                reasoning, self._held = reasoning[:cut], reasoning[cut:]
        if self._stage == "after" and (text := text.lstrip()):
            self._stage = "answer"
        return reasoning, text


class CallTagSplitter:
    """Separates tool calls from the text of a reply, as it arrives.

    It takes them only from the end of a reply, at a line's start and outside code. Others are quotes.
    """

    def __init__(self) -> None:
        self._held: list[str] = []
        self._is_in_call = self._is_in_code = False
        self._line = ""  # the start of the line that has been let through so far

    def split(self, text: str, *, last: bool = False) -> tuple[str, list[Json]]:
        """Returns text, and at the end the calls. What may turn out to be a call is held until then."""
        self._held.append(text)
        shown = "" if self._is_in_call else self._up_to_call()
        if not last:
            return shown, []
        rest = "".join(self._held)
        calls = _parse_calls(rest) if self._is_in_call else []
        return (shown, calls) if calls else (shown + rest, [])

    def _up_to_call(self) -> str:
        text, position = "".join(self._held), 0
        for line in text.splitlines(keepends=True):
            may_be_call = line.startswith(_CALL_OPEN) or _CALL_OPEN.startswith(line)
            if may_be_call and not (self._line or self._is_in_code):
                self._is_in_call = line.startswith(_CALL_OPEN)
                break
            position += len(line)
            self._line = (self._line + line)[:16]
            if line.endswith("\n"):
                self._is_in_code ^= self._line.lstrip().startswith(_FENCE)
                self._line = ""
        self._held = [text[position:]]
        return text[:position]


def _parse_calls(text: str) -> list[Json]:
    """Returns the calls in the text, or none at all if it holds anything else."""
    calls: list[Json] = []
    rest = text
    while rest := rest.strip():
        body, _, after = rest.removeprefix(_CALL_OPEN).partition(_CALL_CLOSE)
        if not (rest.startswith(_CALL_OPEN) and (function := _parse_function(body))):
            return []
        calls.append({"index": len(calls), "function": function})
        rest = after
    return calls


def _parse_function(body: str) -> Json | None:
    try:
        call = json.loads(body, strict=False)
    except (ValueError, RecursionError):
        # Broken arguments are passed on, so that the model is told of them.
        return {"name": named[1], "arguments": body.strip()} if (named := _CALL_NAME.match(body)) else None
    if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
        return None
    return {"name": call["name"], "arguments": call.get("arguments", call.get("parameters", {}))}
