"""Folds the many small events of a chat-completions stream into few large ones, in OpenAI's own form."""

import json
from dataclasses import dataclass, field
from typing import Any

from sika.models.surrogates import TextBuffer, repair_surrogates
from sika.models.tags import CallTagSplitter, ThinkTagSplitter
from sika.storage.records import Json

# In a merged event: what to add to the message's `additional_kwargs`.
ADDITIONAL_KWARGS = "kept"
THINK_TAGS = "think_tags"

_REASONING_FIELDS = ("reasoning_content", "reasoning")
_ENVELOPE = ("model", "system_fingerprint", "service_tier")
_NO_ARGUMENTS = "{}"
# Where Google and the gateways in front of it put a call's thought signature.
_SIGNATURE_FIELDS = ("extra_content", "thought_signature", "thoughtSignature", "provider_specific_fields")


class DeltaMerger:
    """Merges events: `add` each one, and `take` returns one for all those added since the last `take`."""

    def __init__(self, *, reads_call_tags: bool = False) -> None:
        self._think_tags = ThinkTagSplitter()
        self._call_tags = CallTagSplitter() if reads_call_tags else None
        self._text, self._reasoning, self._calls = TextBuffer(), TextBuffer(), _CallMerger()
        self._has_deltas = False
        # Sent once, with the last event: LangChain would add up or join whatever came twice.
        self._ending: Json = {}
        self._usage: Json | None = None
        self._refusal = ""
        self._reasoning_field: str | None = None
        self._reasoning_details: list[Json] = []
        self.finish_reason: str | None = None

    def add(self, event: Json) -> None:
        self._usage = event.get("usage") or self._usage
        if not (choices := event.get("choices")):
            return
        choice = choices[0]
        if finish_reason := choice.get("finish_reason"):
            self.finish_reason = finish_reason
            self._ending |= {key: event[key] for key in _ENVELOPE if key in event}
            # Where Kimi and Groq put it.
            self._usage = self._usage or choice.get("usage") or (event.get("x_groq") or {}).get("usage")
        if delta := choice.get("delta"):
            self._has_deltas = True
        elif self._has_deltas or not (delta := choice.get("message")):
            return
        if isinstance(text := delta.get("content"), str):
            self._text.add(text)
        elif text:
            self._add_blocks(text if isinstance(text, list) else [text])
        if len(delta) > 1 or not text:
            self._add_rest(delta)

    def take(self, *, last: bool = False) -> Json | None:
        tagged, text = self._think_tags.split(self._text.take(last=last), last=last)
        if tagged:
            self._reasoning_field = self._reasoning_field or THINK_TAGS
        if self._call_tags:
            text, written = self._call_tags.split(text, last=last)
            for call in written if not self._calls else ():
                self._calls.add(call)
        reasoning, calls = self._reasoning.take(last=last) + tagged, self._calls.take(last=last)
        if not (text or reasoning or calls or last):
            return None
        delta: Json = {"role": "assistant", "content": text, "tool_calls": calls}
        kept: Json = {"reasoning_content": reasoning} if reasoning else {}
        if not last:
            return {"choices": [{"delta": delta}], ADDITIONAL_KWARGS: kept}
        if replay := self._replay():
            kept["replay"] = replay
        choice = {
            "delta": delta | {"refusal": repair_surrogates(self._refusal)},
            "finish_reason": self.finish_reason,
        }
        usage = {"usage": _in_openai_form(self._usage)} if self._usage else {}
        return {"choices": [choice], ADDITIONAL_KWARGS: kept, **self._ending, **usage}

    def _replay(self) -> Json:
        """Returns what the provider expects to get back with this message."""
        details = [
            {
                key: repair_surrogates(value) if isinstance(value, str) else value
                for key, value in detail.items()
            }
            for detail in self._reasoning_details
        ]
        parts = {
            "reasoning_field": self._reasoning_field,
            "reasoning_details": details,
            "call_extras": self._calls.extras,
        }
        return {key: part for key, part in parts.items() if part}

    def _add_blocks(self, blocks: list[Any]) -> None:
        for block in blocks:
            if isinstance(block, dict) and block.get("type") in ("thinking", "reasoning"):
                self._reasoning.add(_text_of(block.get(block["type"]) or block.get("text")))
            else:
                self._text.add(_text_of(block))

    def _add_rest(self, delta: Json) -> None:
        details = delta.get("reasoning_details") or []
        for detail in details:
            self._add_reasoning_detail(detail)
        if field := next((name for name in _REASONING_FIELDS if delta.get(name)), None):
            self._reasoning_field = field
            self._reasoning.add(_text_of(delta[field]))
        else:
            self._reasoning.add(_text_of(details))
            if delta.get("reasoning_content") == "":
                self._reasoning_field = self._reasoning_field or "reasoning_content"
        calls = delta.get("tool_calls") or ()
        for call in [calls] if isinstance(calls, dict) else calls:
            self._calls.add(call)
        if not calls and any((function := delta.get("function_call") or {}).values()):
            self._calls.add({"function": function})
        self._refusal += delta.get("refusal") or ""

    def _add_reasoning_detail(self, detail: Json) -> None:
        previous = self._reasoning_details[-1] if self._reasoning_details else {}
        is_new = "data" in detail or any(previous.get(key) != detail.get(key) for key in ("type", "index"))
        if is_new or not self._reasoning_details:
            self._reasoning_details.append(dict(detail))
            return
        for key, value in detail.items():
            if value and key in ("text", "summary"):
                previous[key] = (previous.get(key) or "") + value
            elif value:
                previous[key] = value


@dataclass
class _Call:
    index: object  # as the server numbered it
    id: str | None = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: Json = field(default_factory=dict)
    # What has not been handed on yet.
    is_changed: bool = True
    new_id: str | None = None
    new_name: str = ""
    new_arguments: TextBuffer = field(default_factory=TextBuffer)

    @property
    def is_complete(self) -> bool:
        try:
            return isinstance(json.loads("".join(self.arguments), strict=False), dict)
        except (ValueError, RecursionError):
            return False


class _CallMerger:
    """Puts tool calls together from their fragments.

    OpenAI numbers its calls, and names each once. Other servers give every call the same index or none, leave
    ids out or make up a new one for each fragment, and repeat names and arguments.
    """

    def __init__(self) -> None:
        self._calls: list[_Call] = []

    def __bool__(self) -> bool:
        return bool(self._calls)

    @property
    def extras(self) -> list[Json]:
        """Returns, for each call, the fields that the provider wants back with it."""
        return [call.extras for call in self._calls] if any(call.extras for call in self._calls) else []

    def add(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        call_id, name, arguments = fragment.get("id"), function.get("name") or "", function.get("arguments")
        call_id = None if call_id in (None, "") else str(call_id)
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        call = self._call_for(fragment.get("index"), call_id, name, arguments)
        if call is None:
            self._calls.append(call := _Call(fragment.get("index")))
        call.is_changed = True
        call.extras |= {key: fragment[key] for key in _SIGNATURE_FIELDS if fragment.get(key)}
        if call_id and not call.id:
            call.id = call.new_id = call_id
        if name != call.name:
            call.name, call.new_name = call.name + name, call.new_name + name
        if arguments:
            _add_arguments(call, arguments)

    def take(self, *, last: bool) -> list[Json]:
        """Returns one fragment in OpenAI's form for each call that has changed."""
        fragments = []
        for position, call in enumerate(self._calls):
            if call.is_changed or last:
                function = {"arguments": call.new_arguments.take(last=last)}
                if last and call.arguments == [_NO_ARGUMENTS]:
                    function["arguments"] = _NO_ARGUMENTS
                function |= {"name": call.new_name} if call.new_name else {}
                fragments.append({"index": position, "id": call.new_id, "function": function})
                call.is_changed, call.new_id, call.new_name = False, None, ""
        return fragments

    def _call_for(self, index: object, call_id: str | None, name: str, arguments: str) -> _Call | None:
        """Returns the call that a fragment belongs to, or None if it starts one."""
        in_place = [call for call in self._calls if index is None or call.index == index]
        if not in_place:
            # A server that numbers the fragments, and not the calls.
            is_rest = self._calls and not (call_id or name) and not self._calls[-1].is_complete
            return self._calls[-1] if is_rest else None
        call = next((call for call in reversed(in_place) if call_id and call.id == call_id), in_place[-1])
        if not (name and call.name):
            return call
        has_new_id = call_id is not None and call.id not in (None, call_id)
        if name != call.name:
            return None if has_new_id or call.arguments else call  # The name itself may come in pieces.
        if not call.is_complete:
            return None if has_new_id and not arguments and not call.arguments else call
        is_repeat = call_id and (arguments == "".join(call.arguments) or call.arguments == [_NO_ARGUMENTS])
        return call if not has_new_id and (is_repeat or not arguments) else None


def _add_arguments(call: _Call, piece: str) -> None:
    """Appends a piece. `{}` is held back, since some servers send it first and the real arguments later."""
    if call.arguments == [_NO_ARGUMENTS]:
        call.arguments.clear()
        piece = piece if piece.startswith("{") else _NO_ARGUMENTS + piece
    if piece.startswith("{") and piece == "".join(call.arguments) and call.is_complete:
        return  # the whole call once more
    call.arguments.append(piece)
    if call.arguments != [_NO_ARGUMENTS]:
        call.new_arguments.add(piece)


def _text_of(content: Any) -> str:
    """Returns the text of a string, a block, or a list of either."""
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    if isinstance(content, dict):
        return _text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def _in_openai_form(usage: Json) -> Json:
    """Moves cached and reasoning tokens to where LangChain looks for them."""
    prompt = dict(usage.get("prompt_tokens_details") or {})
    completion = dict(usage.get("completion_tokens_details") or {})
    for name in ("prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens"):
        if usage.get(name) and not prompt.get("cached_tokens"):
            prompt["cached_tokens"] = usage[name]
    # Gemini and xAI count reasoning in the total, and leave it out of the completion.
    read, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    hidden = max(0, (usage.get("total_tokens") or 0) - read - written) if read else 0
    if reasoning := completion.get("reasoning_tokens") or usage.get("reasoning_tokens") or hidden:
        completion["reasoning_tokens"] = reasoning
    return usage | {
        "completion_tokens": written + hidden,
        "prompt_tokens_details": prompt,
        "completion_tokens_details": completion,
    }
