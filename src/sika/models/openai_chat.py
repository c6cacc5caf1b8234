"""The model class for OpenAI-compatible endpoints.

This is the one module that overrides langchain-openai's internals, and may use a library's private names.
"""

from collections.abc import AsyncIterator
from typing import Any, Literal, Self

import openai
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import Field, model_validator

from sika.models.deltas import ADDITIONAL_KWARGS, THINK_TAGS, DeltaMerger
from sika.models.merged_stream import ChunkThrottle, MergingCompletions
from sika.models.tags import THINK_CLOSE, THINK_OPEN
from sika.storage.records import Json

_LONG_TEXT_CHARS = 100
_ROLES = {"human": "user", "ai": "assistant"}
_NO_SUCH_ROUTE = (404, 405, 501)
_CHAT_COMPLETIONS_ONLY = {
    "use_responses_api": False,
    "may_lack_responses_api": False,
    "store": None,
    "include": None,
}


class MergedChatOpenAI(ChatOpenAI):
    """`ChatOpenAI` with merged stream chunks, which also keeps the provider's reasoning and sends it back.

    Reasoning is shown as `additional_kwargs["reasoning_content"]`. `additional_kwargs["replay"]` records
    which model made it and the form in which it came.
    """

    chunk_throttle: ChunkThrottle = Field(default_factory=ChunkThrottle, exclude=True, repr=False)
    stream_usage: bool | None = True
    output_limit_field: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    # Whether calls that the server left in the text, between tags, count as calls.
    tool_call_tags: bool = False
    # Sent with a reply that has no reasoning or no signature, to a provider that insists on one.
    reasoning_placeholder: str | None = None
    signature_placeholder: str | None = None
    # Set when Sika, and not the config, chose the Responses API.
    may_lack_responses_api: bool = False

    @model_validator(mode="after")
    def _merge_streams(self) -> Self:
        if self.root_async_client:
            self.async_client = MergingCompletions(
                self.root_async_client, self.chunk_throttle, reads_call_tags=self.tool_call_tags
            )
        return self

    @classmethod
    def is_lc_serializable(cls) -> bool:
        # It could not be loaded again, and describing it for tracers costs time on every call.
        return False

    def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        stream = super()._astream(*args, **kwargs)
        return self._or_chat_completions(stream, args, kwargs) if self.may_lack_responses_api else stream

    async def _or_chat_completions(
        self, stream: AsyncIterator[ChatGenerationChunk], args: tuple[Any, ...], kwargs: Json
    ) -> AsyncIterator[ChatGenerationChunk]:
        """Falls back to Chat Completions, since a gateway may serve OpenAI's models through that alone."""
        try:
            async for chunk in stream:
                yield chunk
        except openai.APIStatusError as error:
            if error.status_code not in _NO_SUCH_ROUTE or error.code == "model_not_found":
                raise
            async for chunk in self.model_copy(update=_CHAT_COMPLETIONS_ONLY)._astream(*args, **kwargs):
                yield chunk

    def _convert_chunk_to_generation_chunk(
        self, chunk: Json, default_chunk_class: type, base_generation_info: Json | None
    ) -> ChatGenerationChunk | None:
        generation = super()._convert_chunk_to_generation_chunk(
            chunk, default_chunk_class, base_generation_info
        )
        if generation and chunk.get(ADDITIONAL_KWARGS):
            self._keep(generation.message, chunk[ADDITIONAL_KWARGS])
        return generation

    def _create_chat_result(
        self, response: Json | openai.BaseModel, generation_info: Json | None = None
    ) -> ChatResult:
        """Passes a reply that was not streamed through the same merger, as if it were one event."""
        given = response if isinstance(response, dict) else response.model_dump(warnings=False)
        if not given.get("choices") or given["choices"][0]["message"].get("parsed"):
            return super()._create_chat_result(response, generation_info)
        events = [_merged(given, choice) for choice in given["choices"]]
        choices = [
            choice | {"message": choice["message"] | event["choices"][0]["delta"] | {"function_call": None}}
            for choice, event in zip(given["choices"], events, strict=True)
        ]
        whole = given | {"choices": choices, "usage": events[0].get("usage")}
        result = super()._create_chat_result(whole, generation_info)
        for generation, event in zip(result.generations, events, strict=True):
            self._keep(generation.message, event[ADDITIONAL_KWARGS])
        return result

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **kwargs: Any
    ) -> Json:
        if self._use_responses_api(self._default_params | kwargs):
            return super()._get_request_payload(input_, stop=stop, **kwargs)
        messages = self._convert_input(input_).to_messages()
        plain = [*map(_as_plain_text, messages)]
        others = [_without_text(message) for message, sent in zip(messages, plain, strict=True) if not sent]
        payload = super()._get_request_payload(others, stop=stop, **kwargs)
        if "max_completion_tokens" in payload:
            payload[self.output_limit_field] = payload.pop("max_completion_tokens")
        converted = iter(payload["messages"])
        payload["messages"] = [sent or next(converted) for sent in plain]
        for message, sent in zip(messages, payload["messages"], strict=True):
            if message.type == "ai":
                if isinstance(message.content, str) and message.content:
                    sent["content"] = message.content
                self._send_back(message.additional_kwargs, sent)
        return payload

    def _keep(self, message: BaseMessage, kept: Json) -> None:
        if "replay" in kept:
            kept["replay"]["model"] = self.model_name
        message.additional_kwargs.update(kept)

    def _send_back(self, kept: Json, sent: Json) -> None:
        replay, calls = kept.get("replay"), sent.get("tool_calls", ())
        # Another provider may refuse fields that it does not know.
        if isinstance(replay, dict) and replay.get("model") == self.model_name:
            _add_reasoning(replay, kept.get("reasoning_content", ""), sent)
            for call, extras in zip(calls, replay.get("call_extras", ()), strict=False):
                call |= extras if isinstance(extras, dict) else {}
        if self.reasoning_placeholder:
            sent["reasoning_content"] = sent.get("reasoning_content") or self.reasoning_placeholder
        if self.signature_placeholder and calls and calls[0].keys() <= {"id", "type", "function"}:
            calls[0]["extra_content"] = {"google": {"thought_signature": self.signature_placeholder}}


def _merged(response: Json, choice: Json) -> Json:
    calls = [call | {"index": index} for index, call in enumerate(choice["message"].get("tool_calls") or ())]
    merger = DeltaMerger()
    delta = choice["message"] | {"tool_calls": calls}
    merger.add({"usage": response.get("usage"), "choices": [{"delta": delta}]})
    return merger.take(last=True) or {}


def _add_reasoning(replay: Json, reasoning: str, sent: Json) -> None:
    if details := replay.get("reasoning_details"):
        sent["reasoning_details"] = details
    elif (field := replay.get("reasoning_field")) == THINK_TAGS:
        if not isinstance(sent["content"], list):
            sent["content"] = f"{THINK_OPEN}{reasoning}{THINK_CLOSE}\n\n{sent['content'] or ''}"
    elif field in ("reasoning_content", "reasoning") and (reasoning or sent.get("tool_calls")):
        sent[field] = reasoning or " "


def _as_plain_text(message: BaseMessage) -> Json | None:
    """Converts a message that is text and no more, as most are, in a fraction of the base class's time."""
    if not isinstance(content := message.content, str) or message.additional_kwargs:
        return None
    if isinstance(message, ToolMessage):
        return {"content": content, "role": "tool", "tool_call_id": message.tool_call_id}
    if message.name or (
        isinstance(message, AIMessage) and (message.tool_calls or message.invalid_tool_calls)
    ):
        return None
    return {"content": content, "role": role} if (role := _ROLES.get(message.type)) else None


def _without_text(message: BaseMessage) -> BaseMessage:
    """Empties a long reply, for the caller to restore.

    The base class looks for audio in each character of a reply, which is most of a long thread's cost.
    """
    if message.type == "ai" and isinstance(message.content, str) and len(message.content) > _LONG_TEXT_CHARS:
        return message.model_copy(update={"content": ""})
    return message
