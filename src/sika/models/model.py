"""A configured model that is ready to be called."""

from collections.abc import Mapping
from dataclasses import dataclass

from langchain_core.language_models import BaseChatModel

from sika.config.settings import ModelSettings
from sika.models.providers import Provider

ASSUMED_WINDOW = 128_000

_FIELD_NAMES = {
    "temperature": ("temperature",),
    "max_tokens": ("max_tokens", "max_output_tokens", "num_predict"),
}
_SAMPLING = ("temperature", "top_p", "top_k")


@dataclass(frozen=True)
class Model:
    """A LangChain chat model, with its settings, its provider's rules and its limits."""

    settings: ModelSettings
    provider: Provider
    chat: BaseChatModel
    window: int  # in tokens
    # How long a call may send nothing at all, and how long nothing but keep-alives. None for no limit.
    read_timeout: float | None
    chunk_timeout: float | None

    def with_sampling(self, options: Mapping[str, float | None]) -> BaseChatModel:
        """Returns the chat model with a run's `temperature` and `max_tokens`, as far as it takes them."""
        changes = {
            field: value
            for key, value in options.items()
            if value is not None
            for field in _FIELD_NAMES[key]
            if field in type(self.chat).model_fields
        }
        return without_refused_settings(self.chat.model_copy(update=changes), self.provider)


def without_refused_settings(chat: BaseChatModel, provider: Provider) -> BaseChatModel:
    """Returns the chat model with those settings removed or changed that its provider would refuse."""
    fixed = dict.fromkeys(_SAMPLING) if (chat.profile or {}).get("temperature") is False else {}
    known = type(chat).model_fields
    changes = {key: value for key, value in (fixed | provider.corrections(chat)).items() if key in known}
    return chat.model_copy(update=changes) if changes else chat
