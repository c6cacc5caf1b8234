"""The chat models of one version of the config."""

import asyncio
import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import openai
from langchain_core.language_models import BaseChatModel
from langchain_openai import ChatOpenAI

from sika.config.defaults import HOW_TO_ADD_A_MODEL
from sika.config.imports import as_setting_error, import_object
from sika.config.settings import ModelSettings
from sika.errors import InvalidInputError, KeyPath, SettingError
from sika.models.failures import ModelCallError
from sika.models.merged_stream import HttpPool
from sika.models.model import ASSUMED_WINDOW, Model, without_refused_settings
from sika.models.ollama import OllamaWindow, may_be_ollama
from sika.models.openai_chat import MergedChatOpenAI
from sika.models.prices import NAME_KEY
from sika.models.providers import COMPATIBLE, OLLAMA, Provider, base_url_of, provider_of
from sika.models.streaming import watchdog

_REASONING_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

_CONNECT_SECONDS = 15
_TIMEOUT_KEYS = ("stream_chunk_timeout", "timeout", "request_timeout", "default_request_timeout")
# Keep-alives hold a call open for this many times its timeout, since a stalled call may send them for ever.
_KEEP_ALIVE_FACTOR = 5


@dataclass(frozen=True)
class ModelChoice:
    """The model that a run asks for, and how it is to reason."""

    name: str
    thinking: bool
    reasoning_effort: str | None = None


class ModelCatalog:
    """Builds each model at once, so that a mistake shows when the config is read and not in a run."""

    def __init__(self, models: Sequence[ModelSettings], http_pool: HttpPool) -> None:
        self._settings = {model.name: model for model in reversed(models)}
        self.names = [model.name for model in models]
        self._default = models[0].name if models else None
        self._http_pool = http_pool
        self._built: dict[tuple[ModelChoice, Provider], Model] = {}
        self._providers = {name: provider_of(model) for name, model in self._settings.items()}
        self._efforts: dict[str, Sequence[str]] = {}
        self._ollamas: dict[str, OllamaWindow] = {}
        for name, model in self._settings.items():
            for thinking in {False, model.supports_thinking}:
                key = ModelChoice(name, thinking), self._providers[name]
                self._built[key] = built = self._build(*key)
                self._efforts[name] = (built.chat.profile or {}).get("reasoning_effort_levels") or ()
            if ollama := _ollama_window(built):
                self._ollamas[name] = ollama

    def settings_of(self, choice: ModelChoice) -> ModelSettings:
        return self._settings[choice.name]

    def choose(self, options: Mapping[str, Any]) -> ModelChoice:
        """Reads and checks a run's `model_name`, `thinking_enabled` and `reasoning_effort`."""
        if self._default is None:
            raise InvalidInputError("model_name", HOW_TO_ADD_A_MODEL).coded("no_model")
        name, thinking, effort = map(options.get, ("model_name", "thinking_enabled", "reasoning_effort"))
        name = self._default if name in (None, "") else name
        if not isinstance(name, str) or name not in self._settings:
            known = ", ".join(sorted(self._settings))
            raise InvalidInputError("model_name", f"{name!r} is not one of: {known}").coded(
                "unknown_model", model=str(name)[:200]
            )
        model = self._settings[name]
        if not isinstance(thinking, bool | None):
            raise InvalidInputError("thinking_enabled", "expected true or false")
        if thinking and not model.supports_thinking:
            problem = f"model '{name}' does not have `supports_thinking`"
            raise InvalidInputError("thinking_enabled", problem).coded("thinking_unsupported", model=name)
        if effort is not None and effort not in _REASONING_EFFORTS:
            raise InvalidInputError("reasoning_effort", f"expected one of: {', '.join(_REASONING_EFFORTS)}")
        if effort is not None and not model.supports_reasoning_effort:
            problem = f"model '{name}' does not have `supports_reasoning_effort`"
            raise InvalidInputError("reasoning_effort", problem).coded("effort_unsupported", model=name)
        return ModelChoice(name, model.supports_thinking and thinking is not False, effort)

    async def prepared(self, choice: ModelChoice, on_wait: Callable[[float], None] = lambda _: None) -> Model:
        """Returns the model, after asking Ollama for its window if that is due, which may load it."""
        ollama = self._ollamas.get(choice.name)
        if ollama and not ollama.is_fresh:
            usual = self._built[ModelChoice(choice.name, False), self._providers[choice.name]]
            try:
                async with watchdog(usual.read_timeout, on_wait):
                    await ollama.refresh()
            except TimeoutError as error:
                raise ModelCallError(usual.settings, error) from error
        return await self.get(choice)

    async def get(self, choice: ModelChoice) -> Model:
        """Returns the model, which it builds on first use. Unlike `prepared`, it asks no server."""
        real_window = self._ollamas[choice.name].size if choice.name in self._ollamas else None
        key = choice, OLLAMA if real_window else self._providers[choice.name]
        if key not in self._built:
            self._built[key] = await asyncio.to_thread(self._build, *key)
        model = self._built[key]
        if real_window:
            return replace(model, window=min(real_window, model.settings.context_window or real_window))
        return model

    def _build(self, choice: ModelChoice, provider: Provider) -> Model:
        model = self._settings[choice.name]
        key = ("models", model.name)
        kind = import_object(model.use, (*key, "use"))
        if not (isinstance(kind, type) and issubclass(kind, BaseChatModel)):
            raise SettingError((*key, "use"), f"'{model.use}' is not a LangChain chat model class")
        kind = MergedChatOpenAI if kind is ChatOpenAI else kind
        arguments = {"model": model.model, **model.arguments, **_thinking_arguments(model, choice.thinking)}
        if effort := choice.reasoning_effort:
            arguments["reasoning_effort"] = _nearest_effort(effort, self._efforts[choice.name])
        _refuse_misspellings(key, kind, arguments)
        read_timeout = _read_timeout(key, arguments, provider)
        arguments.pop("stream_chunk_timeout", None)
        defaults = {
            "max_retries": 0,  # The agent retries by itself, and the two counts would multiply.
            "stream_chunk_timeout": read_timeout,
            "num_ctx": model.context_window,
            **provider.arguments,
        }
        arguments = {name: value for name, value in defaults.items() if name in kind.model_fields} | arguments
        if kind is MergedChatOpenAI:
            arguments = self._openai_arguments(arguments, read_timeout)
        with as_setting_error(key, "cannot set the model up"):
            chat = without_refused_settings(kind(**arguments), provider)
        chat.metadata = (chat.metadata or {}) | {NAME_KEY: model.name}
        stated = getattr(chat, "num_ctx", None) or model.context_window
        window = stated or (chat.profile or {}).get("max_input_tokens") or ASSUMED_WINDOW
        # A class with this setting watches for silence itself, and can see keep-alives.
        times = _KEEP_ALIVE_FACTOR if "stream_chunk_timeout" in kind.model_fields else 1
        return Model(model, provider, chat, window, read_timeout, read_timeout and read_timeout * times)

    def _openai_arguments(self, given: dict[str, Any], read_timeout: float | None) -> dict[str, Any]:
        """Adds the shared client and a read timeout on it, since LangChain does not see SSE comments."""
        if "api_base" in given:
            given["base_url"] = given.pop("api_base")
        given = {name: value for name, value in given.items() if name not in _TIMEOUT_KEYS}
        ours: dict[str, Any] = {
            "chunk_throttle": self._http_pool.throttle,
            "stream_chunk_timeout": None,
            "timeout": openai.Timeout(None, connect=_CONNECT_SECONDS, read=read_timeout),
        }
        if "openai_proxy" not in given:
            ours |= {"http_async_client": self._http_pool.http, "openai_proxy": None}
        return ours | given


def _read_timeout(key: KeyPath, arguments: Mapping[str, Any], provider: Provider) -> float | None:
    """Returns the seconds a call may be silent: the config's shortest timeout, or else the provider's."""
    given = []
    for name in filter(arguments.get, _TIMEOUT_KEYS):
        with as_setting_error((*key, name), "expected a number of seconds"):
            given.append(float(arguments[name]))
    if given or "stream_chunk_timeout" in arguments:
        return min((seconds for seconds in given if seconds > 0), default=None)
    # A reply that is not streamed is silent until it is whole.
    return provider.silence_seconds * (_KEEP_ALIVE_FACTOR if arguments.get("disable_streaming") else 1)


def _nearest_effort(effort: str, levels: Sequence[str]) -> str:
    """Returns the model's level that is closest to `effort`, and of two the higher."""
    rank = _REASONING_EFFORTS.index
    known = [level for level in reversed(_REASONING_EFFORTS) if level in levels]
    return min(known, key=lambda level: abs(rank(level) - rank(effort)), default=effort)


def _ollama_window(model: Model) -> OllamaWindow | None:
    """Returns where to ask for the model's real window, if an Ollama server may be choosing it."""
    settings, url = model.settings, base_url_of(model.settings)
    may_be = model.provider is COMPATIBLE and not settings.served_by and may_be_ollama(url)
    if not (model.provider is OLLAMA or may_be) or getattr(model.chat, "num_ctx", None):
        return None
    key = settings.arguments.get("api_key")
    url = url or os.environ.get("OLLAMA_HOST") or "127.0.0.1:11434"
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return OllamaWindow(url if "://" in url else f"http://{url}", settings.model, headers)


def _refuse_misspellings(key: KeyPath, kind: type[BaseChatModel], arguments: Mapping[str, Any]) -> None:
    """Raises for a near miss: a class passes it on, so `base-url` would send the key to the default host."""
    aliases = [field.alias for field in kind.model_fields.values() if field.alias]
    known = {"api_base", "stream_chunk_timeout", *kind.model_fields, *aliases}
    candidates = [*known, *ModelSettings.model_fields]
    for name in arguments.keys() - known:
        if meant := difflib.get_close_matches(name.lower(), candidates, n=1, cutoff=0.85):
            raise SettingError((*key, name), f"unknown key; did you mean '{meant[0]}'?")


def _thinking_arguments(model: ModelSettings, thinking: bool) -> dict[str, Any]:
    enabled = ({"thinking": model.thinking} if model.thinking else {}) | model.when_thinking_enabled
    if thinking:
        return enabled
    return _switched_off(enabled) if model.when_thinking_disabled is None else model.when_thinking_disabled


def _switched_off(enabled: dict[str, Any]) -> dict[str, Any]:
    """Inverts each known switch in `enabled`, for providers that think unless told not to."""
    off: dict[str, Any] = {}
    for key, value in enabled.items():
        if key == "thinking" and isinstance(value, dict):
            off[key] = {"type": "disabled"}
        elif key in ("thinking", "enable_thinking") and value is True:
            off[key] = False
        elif isinstance(value, dict) and (nested := _switched_off(value)):
            off[key] = nested
    return off
