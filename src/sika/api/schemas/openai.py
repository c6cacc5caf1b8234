"""The request of OpenAI's chat completions. What an agent cannot honour is refused by name."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field, field_validator, model_validator

from sika.api.dependencies import THREAD_ID_PATTERN
from sika.api.schemas.common import Options, with_storable_keys, without_nulls
from sika.errors import InvalidInputError
from sika.storage.records import Json

MAX_MESSAGES = 10_000
MAX_PARTS = 20_000

# These change nothing about an answer, or promise nothing.
_HINTS = {
    "store", "seed", "service_tier", "parallel_tool_calls", "prompt_cache_key", "prompt_cache_options",
    "prompt_cache_retention",
}  # fmt: skip
# Many apps send these unasked. Each is accepted with the values that mean "as usual".
_NEUTRAL: dict[str, list[Any]] = {
    "n": [1],
    "top_p": [1],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "logit_bias": [{}],
    "logprobs": [False],
    "top_logprobs": [0],
    "stop": [[], ""],
    "response_format": [{"type": "text"}],
    "modalities": [["text"]],
    "verbosity": ["medium"],
    "tool_choice": ["auto", "none"],
    "function_call": ["auto", "none"],
    "tools": [[]],
    "functions": [[]],
}
_OWN_TOOLS = (
    "an agent uses its own tools, and never calls a client's. "
    "In Open WebUI, switch off the model's capability Builtin Tools"
)


class ImageUrl(BaseModel):
    url: str


class File(BaseModel):
    filename: str | None = None
    file_data: str | None = None


class ContentPart(BaseModel):
    type: Literal["text", "refusal", "image_url", "file"]
    text: str = ""
    image_url: ImageUrl | None = None
    file: File | None = None


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content or ""}] if isinstance(content, str | None) else content


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        list[ContentPart],
        FailFast(),
        BeforeValidator(_as_parts, json_schema_input_type=str | list[ContentPart] | None),
    ] = []


class StreamOptions(BaseModel):
    include_usage: bool = False


class Metadata(BaseModel):
    model_config = ConfigDict(extra="allow")

    thread_id: str | None = Field(default=None, pattern=THREAD_ID_PATTERN, description="To go on with.")

    @model_validator(mode="after")
    def _is_storable(self) -> Self:
        with_storable_keys(self.model_extra or {})
        return self


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow")

    model: str = Field(description="An agent's name or id.")
    messages: list[ChatMessage] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1, le=10**7)
    max_completion_tokens: int | None = Field(default=None, ge=1, le=10**7)
    reasoning_effort: str | None = None
    metadata: Metadata = Metadata()
    user: str = ""
    safety_identifier: str = ""
    context: Options = Field(default={}, description="A run's options, such as `model_name`.")

    @model_validator(mode="before")
    @classmethod
    def _null_means_unset(cls, data: Any) -> Any:
        return without_nulls(data)

    @field_validator("messages", mode="before")
    @classmethod
    def _has_few_parts(cls, messages: Any) -> Any:
        """Counts them first, since making them holds up the event loop."""
        given = messages[:MAX_MESSAGES] if isinstance(messages, list) else ()
        contents = (message.get("content") for message in given if isinstance(message, dict))
        if sum(len(content) for content in contents if isinstance(content, list)) > MAX_PARTS:
            raise ValueError(f"at most {MAX_PARTS} parts in all")
        return messages

    def require_supported(self) -> Self:
        extra: Json = self.model_extra or {}
        for name, value in extra.items():
            is_tools = name in ("tools", "functions")
            if (
                name in _HINTS
                or value in _NEUTRAL.get(name, ())
                or (is_tools and extra.get("tool_choice") == "none")
            ):
                continue
            usual = f", other than as {_NEUTRAL[name][0]!r}" if name in _NEUTRAL else ""
            problem = _OWN_TOOLS if is_tools else f"Sika's agents do not support this{usual}"
            raise InvalidInputError(name[:200], problem).coded("unsupported_parameter")
        return self
