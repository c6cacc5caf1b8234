"""What is particular to each provider, in one table.

The rest of Sika asks a `Provider` what to do, and never asks which provider it is.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel

from sika.config.settings import ModelSettings
from sika.errors import SettingError
from sika.models import tool_schemas
from sika.storage.records import Json


@dataclass(frozen=True, eq=False)
class Provider:
    """How to recognise one provider's models, and what it demands of a request."""

    name: str

    # How its models are recognised: by the package of their class, their address, or their name.
    package: str | None = None
    address: str | None = None
    model_names: str | None = None

    # Arguments for the model's class. The config wins, and a class that lacks one is not given it.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # The fields to change in a built model, whose settings the provider would refuse as they are.
    corrections: Callable[[BaseChatModel], Json] = lambda chat: {}
    # The arguments that make a call use the provider's prompt cache, where that is not automatic.
    caching: Callable[[BaseChatModel], Json] = lambda chat: {}
    # Rewrites a tool's parameters, or raises UnusableSchemaError.
    tool_schema: Callable[[Json], Json] = lambda schema: schema
    max_tools: int | None = None
    call_id: re.Pattern[str] = re.compile(r".+", re.DOTALL)
    allows_user_after_tool: bool = True
    cuts_long_prompts: bool = False  # and says nothing
    silence_seconds: float = 120


def model_name(chat: BaseChatModel) -> str:
    return str(getattr(chat, "model_name", None) or getattr(chat, "model", ""))


def _version(pattern: str, chat: BaseChatModel) -> tuple[int, int]:
    found = re.match(pattern, model_name(chat))
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _openai_corrections(chat: BaseChatModel) -> Json:
    """Moves a model that reasons to the Responses API, since Chat Completions refuses it tools."""
    version = _version(r"gpt-(\d)(?:\.(\d+))?(?!.*chat)", chat)
    effort = getattr(chat, "reasoning_effort", None)
    reasons = effort != "none" and version >= ((5, 4) if effort else (5, 5))
    changes: Json = {"temperature": None, "top_p": None} if reasons else {}
    if reasons and getattr(chat, "use_responses_api", False) is None:
        changes |= {"use_responses_api": True, "require_finish_signal": True, "may_lack_responses_api": True}
        if not (getattr(chat, "store", None) or getattr(chat, "use_previous_response_id", None)):
            # The conversation is kept here and not at OpenAI, so its reasoning has to come with the reply.
            include = [*(getattr(chat, "include", None) or ()), "reasoning.encrypted_content"]
            changes |= {"store": False, "include": list(dict.fromkeys(include))}
    return changes


def _anthropic_corrections(chat: BaseChatModel) -> Json:
    """Adapts `thinking`: newer models choose how long to think, and the newest cannot be told not to."""
    version = _version(r"claude-[a-z]+-(\d)(?:-(\d)\b)?", chat)
    always_thinks = version >= (5, 5) or model_name(chat).startswith(("claude-fable", "claude-mythos"))
    thinking = (getattr(chat, "thinking", None) or {}).get("type")
    if thinking == "disabled" and always_thinks:
        return {"thinking": None}
    if thinking == "enabled" and version >= (4, 7):
        return {"thinking": {"type": "adaptive", "display": "summarized"}}
    return {"temperature": None} if thinking in ("enabled", "adaptive") and version > (0, 0) else {}


def _anthropic_caching(chat: BaseChatModel) -> Json:
    """Asks for caching, of Claude alone: other services speak this protocol, and may not know the field."""
    is_set = "cache_control" in getattr(chat, "model_kwargs", {})
    return {"cache_control": {"type": "ephemeral"}} if "claude" in model_name(chat) and not is_set else {}


def _gemini_corrections(chat: BaseChatModel) -> Json:
    """Adapts Google's own client, which counts the first try among its retries."""
    if not type(chat).__module__.startswith("langchain_google_genai"):
        return {}
    return {"max_retries": max(1, getattr(chat, "max_retries", 1)), "require_finish_signal": True}


_MAX_TOKENS = {"output_limit_field": "max_tokens"}
# These want reasoning back with every reply, even one that had none, and some refuse an empty text.
_WANTS_REASONING = {"reasoning_placeholder": " "}

COMPATIBLE = Provider("compatible", arguments={"tool_call_tags": True})
OLLAMA = Provider(
    "ollama",
    package="langchain_ollama",
    address=r".*:11434",
    arguments=_MAX_TOKENS | {"tool_call_tags": True},
    cuts_long_prompts=True,
    silence_seconds=600,  # It sends nothing while it loads the model and reads the prompt.
)
PROVIDERS = (
    Provider(
        "openai",
        address=r"(.*\.)?api\.openai\.com",
        model_names=r"(gpt-|o)\d[\w.-]*",
        corrections=_openai_corrections,
        max_tools=128,
        call_id=re.compile(r"[\w-]{1,40}", re.ASCII),
    ),
    Provider(
        "anthropic",
        package="langchain_anthropic",
        arguments={"require_finish_signal": True},
        corrections=_anthropic_corrections,
        caching=_anthropic_caching,
        tool_schema=tool_schemas.require_plain_names,
        call_id=re.compile(r"[\w-]+", re.ASCII),
    ),
    Provider(
        "deepseek",
        address=r"api\.deepseek\.com",
        model_names=r"deepseek-(chat|reasoner|flash|pro|v[4-9])[\w.-]*",
        arguments=_MAX_TOKENS | _WANTS_REASONING,
        max_tools=128,
    ),
    Provider(
        "kimi", address=r"api\.(moonshot\.(ai|cn)|kimi\.com)", arguments=_WANTS_REASONING, max_tools=128
    ),
    Provider(
        "gemini",
        package="langchain_google_genai",
        address=r"generativelanguage\.googleapis\.com",
        model_names=r"(models/)?gemini-[\w.-]+",
        arguments={"signature_placeholder": "skip_thought_signature_validator"},  # from Google's docs
        corrections=_gemini_corrections,
        tool_schema=tool_schemas.as_openapi,
    ),
    Provider(
        "mistral",
        package="langchain_mistralai",
        address=r"(api|codestral)\.mistral\.ai",
        model_names=r"(mistral|magistral|ministral|codestral|devstral)-[\w-]*(latest|\d{4})",
        arguments=_MAX_TOKENS,
        call_id=re.compile(r"[A-Za-z0-9]{9}"),
        allows_user_after_tool=False,
    ),
    OLLAMA,
    COMPATIBLE,
)


def base_url_of(model: ModelSettings) -> str | None:
    url = next(filter(None, map(model.arguments.get, ("api_base", "base_url", "openai_api_base"))), None)
    return str(url) if url else None


def provider_of(model: ModelSettings) -> Provider:
    """Returns the provider that the config names, or else the first that fits class, address or name."""
    if model.served_by:
        if named := next((provider for provider in PROVIDERS if provider.name == model.served_by), None):
            return named
        known = ", ".join(provider.name for provider in PROVIDERS)
        raise SettingError(("models", model.name, "served_by"), f"expected one of: {known}")
    package = re.split("[.:]", model.use)[0]
    address = urlsplit(base_url_of(model) or "").netloc.lower()
    by_class = (p for p in PROVIDERS if p.package == package)
    by_address = (p for p in PROVIDERS if p.address and re.fullmatch(p.address, address))
    by_name = (p for p in PROVIDERS if p.model_names and re.fullmatch(p.model_names, model.model))
    return next(chain(by_class, by_address, by_name), COMPATIBLE)
