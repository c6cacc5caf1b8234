"""Connecting a model: the providers that the web app offers, and the checks to make before one is saved."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import openai
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import Runnable

from sika.config.defaults import models_from_keys
from sika.config.settings import ModelSettings
from sika.errors import InvalidInputError, SettingError
from sika.models.catalog import ModelCatalog
from sika.models.failures import BadReplyError, ModelCallError
from sika.models.merged_stream import HttpPool
from sika.models.model import Model
from sika.models.providers import base_url_of
from sika.models.streaming import stream_reply

ProviderId = Literal["openai", "anthropic", "deepseek", "ollama", "compatible"]

# The OpenAI client insists on a key. Left out, it would send the one in OPENAI_API_KEY.
NO_KEY = "unused"

_OPENAI_CLASS = "langchain_openai:ChatOpenAI"
_LIST_SECONDS = 10
_TRIAL_SECONDS = 900  # for a model that never stops writing; a silent one has its own timeout
# Sika's own instructions and tools, with room for a document and an answer.
_USEFUL_WINDOW = 16_000
_CREDENTIAL_NAME = re.compile(r"(key|token|secret|password|authorization|auth|cookie)$", re.IGNORECASE)
_TOOL = {
    "type": "function",
    "function": {
        "name": "get_status",
        "description": "Get the status of a service.",
        "parameters": {
            "type": "object",
            "properties": {"service": {"type": "string"}},
            "required": ["service"],
        },
    },
}


@dataclass(frozen=True)
class Preset:
    """The settings with which the web app connects one provider."""

    use: str = _OPENAI_CLASS
    base_url: str | None = None
    key_variable: str | None = None

    def usual_model(self) -> ModelSettings | None:
        """Returns the model that Sika offers when it finds this provider's key in the environment."""
        return next(iter(models_from_keys({self.key_variable or "": NO_KEY})), None)


@dataclass(frozen=True)
class TrialWarning:
    """A doubt about a model that answers. By `code` and `params` an app can word its own message."""

    code: Literal["no_tool_call", "small_window"]
    message: str
    params: dict[str, int] = field(default_factory=dict)


PRESETS: dict[ProviderId, Preset] = {
    "openai": Preset(key_variable="OPENAI_API_KEY"),
    "anthropic": Preset("langchain_anthropic:ChatAnthropic", key_variable="ANTHROPIC_API_KEY"),
    "deepseek": Preset(base_url="https://api.deepseek.com/v1", key_variable="DEEPSEEK_API_KEY"),
    "ollama": Preset(base_url="http://127.0.0.1:11434/v1"),
    "compatible": Preset(),
}


def preset_of(model: ModelSettings) -> ProviderId:
    """Returns the preset with this model's class and URL, or else "compatible"."""
    place = (model.use, base_url_of(model))
    return next((id_ for id_, known in PRESETS.items() if (known.use, known.base_url) == place), "compatible")


def key_names(model: ModelSettings) -> list[str]:
    """Returns the arguments that hold the model's key: `api_key`, or a spelling such as `openai_api_key`."""
    arguments = model.arguments
    return [name for name in arguments if name.endswith("api_key") and arguments[name] not in (None, NO_KEY)]


def other_credentials(model: ModelSettings) -> list[str]:
    """Returns the arguments that hold any other secret, such as `default_headers` with a token."""

    def has_secret(name: str, value: Any) -> bool:
        if isinstance(value, Mapping):
            return any(has_secret(str(inner), item) for inner, item in value.items())
        return bool(value and _CREDENTIAL_NAME.search(name))

    arguments = model.arguments.items()
    return [name for name, value in arguments if not name.endswith("api_key") and has_secret(name, value)]


async def check(model: ModelSettings, http_pool: HttpPool) -> ModelCatalog:
    """Builds a catalog of this one model, and refuses one that would make the config fail to load."""
    try:
        return await asyncio.to_thread(ModelCatalog, [model], http_pool)
    except SettingError as error:
        raise InvalidInputError("model", str(error)).coded("model_unusable", problem=error.problem) from error


async def models_at(base_url: str | None, api_key: str) -> list[str]:
    """Returns the models that an OpenAI-compatible endpoint lists. Many list none, which is no fault."""
    async with HttpPool.open() as http_pool:
        try:
            async with asyncio.timeout(_LIST_SECONDS):
                client = openai.AsyncOpenAI(
                    base_url=base_url, api_key=api_key, http_client=http_pool.http, max_retries=0
                )
                models = await asyncio.to_thread(lambda: client.models)  # The SDK imports it on first use.
                return sorted({str(model.id) for model in (await models.list()).data})
        except (openai.OpenAIError, TimeoutError, AttributeError, TypeError, ValueError):
            return []


async def try_out(catalog: ModelCatalog, name: str) -> list[TrialWarning]:
    """Tries a model as the agent will use it: with a tool call, and then with the call's result.

    Raises ModelCallError unless the model answers. Returns warnings about a model that does.
    """
    # With an effort, since some providers refuse tools only then.
    settings = catalog.settings_of(catalog.choose({"model_name": name}))
    effort = "low" if settings.supports_reasoning_effort else None
    choice = catalog.choose({"model_name": name, "reasoning_effort": effort})
    try:
        async with asyncio.timeout(_TRIAL_SECONDS):
            model = await catalog.prepared(choice)
            called = await _tool_round(model)
    except (TimeoutError, BadReplyError) as error:
        raise ModelCallError(settings, error) from error
    warnings = []
    if model.settings.supports_tools and not called:
        message = "It answered without calling the tool that it was asked to call, so it may only chat."
        warnings.append(TrialWarning("no_tool_call", message))
    if model.provider.cuts_long_prompts and model.window < _USEFUL_WINDOW:
        message = (
            f"Its window is only {model.window} tokens, so it will forget early and often. "
            "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768 or more."
        )
        warnings.append(TrialWarning("small_window", message, {"tokens": model.window}))
    return warnings


async def _tool_round(model: Model) -> bool:
    """Asks for a tool call and answers it. Returns whether the model called the tool."""
    bound: Runnable[Any, Any] = model.chat
    prompt = "Reply with the one word: OK"
    if model.settings.supports_tools:
        bound = model.chat.bind_tools([_TOOL])
        prompt = "Call get_status for the service 'mail', then tell me its status in one word."
    messages: list[BaseMessage] = [HumanMessage(prompt)]
    reply = await stream_reply(model, messages, bound=bound)
    if not (reply.text.strip() or reply.tool_calls or reply.invalid_tool_calls):
        raise BadReplyError("It was empty.")
    for number, call in enumerate(reply.tool_calls):
        call["id"] = call["id"] or f"call{number:05}"
    results = [ToolMessage("OK", tool_call_id=call["id"], name=call["name"]) for call in reply.tool_calls]
    if results:
        await stream_reply(model, [*messages, reply, *results], bound=bound)
    return bool(results)
