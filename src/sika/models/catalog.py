"""The chat models of one version of the config."""

import asyncio
import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import openai
from langchain_core.language_models import BaseChatModel
from langchain_openai import ChatOpenAI

from sika.config.defaults import HOW_TO_ADD_A_MODEL
from sika.config.imports import blame, import_object
from sika.config.settings import ModelSettings
from sika.errors import InvalidInputError, KeyPath, SettingError
from sika.models.openai_chat import MergedChatOpenAI
from sika.models.transport import Transport

REASONING_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

_CONNECT_SECONDS = 15


@dataclass(frozen=True)
class ModelChoice:
    name: str
    thinking: bool
    reasoning_effort: str | None = None


class ModelCatalog:
    """Builds each model at once, so that a mistake shows when the config is read and not in a run."""

    def __init__(self, models: Sequence[ModelSettings], transport: Transport) -> None:
        self._settings = {model.name: model for model in reversed(models)}
        self._default = models[0].name if models else None
        self._transport = transport
        self._built: dict[ModelChoice, BaseChatModel] = {}
        for name in self._settings:
            for thinking in {False, self._settings[name].supports_thinking}:
                self._built[ModelChoice(name, thinking)] = self._build(ModelChoice(name, thinking))

    def settings_of(self, choice: ModelChoice) -> ModelSettings:
        return self._settings[choice.name]

    def context_window(self, choice: ModelChoice) -> int | None:
        """From the config, or else from what LangChain knows of the model."""
        model = self._settings[choice.name]
        profile = self._built[ModelChoice(model.name, model.supports_thinking)].profile or {}
        return model.context_window or profile.get("max_input_tokens")

    def choose(self, options: Mapping[str, Any]) -> ModelChoice:
        """Read a run's `model_name`, `thinking_enabled` and `reasoning_effort`."""
        if self._default is None:
            raise InvalidInputError("model_name", HOW_TO_ADD_A_MODEL)
        name, thinking, effort = map(options.get, ("model_name", "thinking_enabled", "reasoning_effort"))
        name = self._default if name in (None, "") else name
        if not isinstance(name, str) or name not in self._settings:
            raise InvalidInputError(
                "model_name", f"{name!r} is not one of: {', '.join(sorted(self._settings))}"
            )
        model = self._settings[name]
        if not isinstance(thinking, bool | None):
            raise InvalidInputError("thinking_enabled", "expected true or false")
        if thinking and not model.supports_thinking:
            raise InvalidInputError("thinking_enabled", f"model '{name}' does not have `supports_thinking`")
        if effort is not None and effort not in REASONING_EFFORTS:
            raise InvalidInputError("reasoning_effort", f"expected one of: {', '.join(REASONING_EFFORTS)}")
        if effort is not None and not model.supports_reasoning_effort:
            raise InvalidInputError(
                "reasoning_effort", f"model '{name}' does not have `supports_reasoning_effort`"
            )
        return ModelChoice(name, model.supports_thinking and thinking is not False, effort)

    async def get(self, choice: ModelChoice) -> BaseChatModel:
        if choice not in self._built:
            self._built[choice] = await asyncio.to_thread(self._build, choice)
        return self._built[choice]

    def _build(self, choice: ModelChoice) -> BaseChatModel:
        model = self._settings[choice.name]
        key = ("models", model.name)
        kind = import_object(model.use, (*key, "use"))
        if not (isinstance(kind, type) and issubclass(kind, BaseChatModel)):
            raise SettingError((*key, "use"), f"'{model.use}' is not a LangChain chat model class")
        arguments = {"model": model.model, **model.arguments, **_thinking_arguments(model, choice.thinking)}
        if choice.reasoning_effort:
            arguments["reasoning_effort"] = choice.reasoning_effort
        _refuse_misspellings(key, kind, arguments)
        if "max_retries" in kind.model_fields:
            # The agent retries by itself, and the two counts would multiply.
            arguments.setdefault("max_retries", 0)
        if kind is ChatOpenAI:
            kind, arguments = MergedChatOpenAI, self._openai_arguments(arguments)
        with blame(key, "cannot set the model up"):
            built: BaseChatModel = kind(**arguments)
        return built

    def _openai_arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        if "api_base" in given:
            given["base_url"] = given.pop("api_base")
        ours: dict[str, Any] = {"pacer": self._transport.pacer}
        if "request_timeout" not in given:
            ours["timeout"] = openai.Timeout(None, connect=_CONNECT_SECONDS)
        if "openai_proxy" not in given:
            ours |= {"http_async_client": self._transport.http, "openai_proxy": None}
        return ours | given


def _refuse_misspellings(key: KeyPath, kind: type[BaseChatModel], arguments: Mapping[str, Any]) -> None:
    """A class passes unknown arguments on, so `base-url` would send the key to the default host."""
    known = {
        "api_base",
        *kind.model_fields,
        *(field.alias for field in kind.model_fields.values() if field.alias),
    }
    for name in arguments.keys() - known:
        meant = difflib.get_close_matches(
            name.lower(), [*known, *ModelSettings.model_fields], n=1, cutoff=0.85
        )
        if meant:
            raise SettingError((*key, name), f"unknown key; did you mean '{meant[0]}'?")


def _thinking_arguments(model: ModelSettings, thinking: bool) -> dict[str, Any]:
    enabled = ({"thinking": model.thinking} if model.thinking else {}) | model.when_thinking_enabled
    if thinking:
        return enabled
    return _switched_off(enabled) if model.when_thinking_disabled is None else model.when_thinking_disabled


def _switched_off(enabled: dict[str, Any]) -> dict[str, Any]:
    """The opposite of each known switch in `enabled`, for providers that think unless told not to."""
    off: dict[str, Any] = {}
    for key, value in enabled.items():
        if key == "thinking" and isinstance(value, dict):
            off[key] = {"type": "disabled"}
        elif key in ("thinking", "enable_thinking") and value is True:
            off[key] = False
        elif isinstance(value, dict) and (nested := _switched_off(value)):
            off[key] = nested
    return off
