"""Decides which replies go back to a provider whole, and which as plain text and tool calls.

A reply may hold state that only its maker can read: signed thinking, encrypted reasoning, thought
signatures. Another provider refuses it, and its maker does too once anything before it has changed. So each
such reply is stamped with a checksum of the request that it answered, and goes back whole only after that
same request.
"""

import zlib
from collections.abc import Sequence
from typing import Any

import orjson
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage

from sika.models.providers import model_name

STAMP = "request_checksum"


class History:
    """The messages of one request, as `chat` can be sent them."""

    def __init__(
        self,
        chat: BaseChatModel,
        tools: Sequence[Any],
        messages: Sequence[BaseMessage],
        *,
        drop_state: bool = False,
    ) -> None:
        """Strips invalid state. `drop_state` strips all of it for good, once the provider has refused it."""
        self._model = model_name(chat)
        address = getattr(chat, "openai_api_base", None) or getattr(chat, "anthropic_api_url", None)
        target = [type(chat).__name__, self._model, address, getattr(chat, "use_responses_api", None)]
        self._generation = _generation(messages) + drop_state
        self._checksum = self._generation
        # Most conversations hold no state, so nothing is summed until a stamp is needed.
        self._unsummed: list[Any] = [target, tools]
        self.messages: list[BaseMessage] = []
        self.has_state = False
        for message in messages:
            if _holds_state(message):
                metadata = message.response_metadata
                is_valid = STAMP in metadata and metadata[STAMP] == self._stamp()
                self.has_state |= is_valid
                self._unsummed.append(is_valid)
                message = message if is_valid else self._without_state(message)
            self._unsummed.append(message)
            self.messages.append(message)

    def stamped(self, reply: AIMessage) -> AIMessage:
        """Returns the reply with this request's checksum, if it holds state."""
        if not _holds_state(reply):
            return reply
        metadata = reply.response_metadata | {STAMP: self._stamp()}
        return reply.model_copy(update={"response_metadata": metadata})

    def _stamp(self) -> str:
        for part in self._unsummed:
            data = orjson.dumps(
                part, default=_checksum_input, option=orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS
            )
            self._checksum = zlib.crc32(data, self._checksum)
        self._unsummed.clear()
        return f"{self._generation}:{self._checksum:08x}"

    def _without_state(self, reply: BaseMessage) -> BaseMessage:
        """Strips a reply's state. Plain reasoning is bound to nothing, so its own model keeps it."""
        kept, replay = {}, reply.additional_kwargs.get("replay")
        if isinstance(replay, dict) and replay.get("model") == self._model:
            kept = {
                "reasoning_content": reply.additional_kwargs.get("reasoning_content", ""),
                "replay": {"model": self._model, "reasoning_field": replay.get("reasoning_field")},
            }
        return reply.model_copy(
            update={"content": str(reply.text), "additional_kwargs": kept, "response_metadata": {}}
        )


def _holds_state(message: BaseMessage) -> bool:
    return message.type == "ai" and (
        isinstance(message.content, list) or any(message.additional_kwargs.values())
    )


def _generation(messages: Sequence[BaseMessage]) -> int:
    """Returns how often the provider has refused state that was stamped as valid."""
    stamp = next((m.response_metadata[STAMP] for m in reversed(messages) if STAMP in m.response_metadata), "")
    number = str(stamp).partition(":")[0]
    return int(number) if number.isdecimal() and len(number) < 9 else 0


def _checksum_input(part: Any) -> Any:
    """Returns the parts of a message or a tool that count towards the checksum."""
    if isinstance(part, BaseMessage):
        return [part.type, part.content, part.__dict__.get("tool_calls"), part.__dict__.get("tool_call_id")]
    return str(getattr(part, "name", None) or type(part).__name__)
