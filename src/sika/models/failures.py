"""Says what a failed model call means, and what to do about it."""

import re
from collections.abc import Iterator
from types import UnionType
from typing import Any

import aiohttp
from langchain_core import exceptions as lc
from langchain_core.messages import AIMessage

from sika.config.settings import ModelSettings
from sika.errors import SikaError

_MAX_DETAIL = 500
_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile("key|token|secret|auth", re.IGNORECASE)

_PASSING_STATUSES = (408, 409, 425, 429, 500, 502, 503, 504, 529)
_OVERFLOW = re.compile(
    r"context.(length|window|size)|too many (input )?tokens|(prompt|input|request) is too (long|large)",
    re.IGNORECASE,
)

_ADVICE: list[tuple[type[Exception] | UnionType, str]] = [
    (
        lc.ModelAuthenticationError,
        "refused the API key. Check its `api_key` in config.yaml, or the key's variable",
    ),
    (lc.ModelPermissionDeniedError, "may not be used with this API key. Check the account at the provider"),
    (lc.ModelNotFoundError, "is unknown to the provider. Check its `model` and `base_url` in config.yaml"),
    (lc.ModelRateLimitError, "is over its rate limit or quota. Wait, or check the plan at the provider"),
    (lc.ModelTimeoutError, "did not answer in time. Try again, or raise its `timeout`"),
    (TimeoutError, "did not answer in time. Try again, or raise its `stream_chunk_timeout`"),
    (
        lc.ModelConnectionError | aiohttp.ClientConnectionError,
        "could not be reached. Check its `base_url`, and that the service is up",
    ),
    (lc.ModelInvalidRequestError, "refused the request. Check its settings in config.yaml"),
    (lc.ModelAPIError, "has a fault at the provider. Try again in a moment"),
]


class ModelCallError(SikaError):
    def __init__(self, model: ModelSettings, cause: Exception, streamed: AIMessage | None = None) -> None:
        status = getattr(cause, "status_code", None)
        self.streamed = streamed
        self.is_overflow = (
            isinstance(cause, lc.ContextOverflowError)
            or status == 413
            or (status in (None, 400, 422, 500) and bool(_OVERFLOW.search(str(cause))))
        )
        self.is_transient = not self.is_overflow and (
            getattr(cause, "is_retryable", False)
            or status in _PASSING_STATUSES
            or isinstance(cause, TimeoutError | ConnectionError)
        )
        self.retry_after = _retry_after(cause)
        cause = _connection_fault(cause) or cause
        advice = next((text for kind, text in _ADVICE if isinstance(cause, kind)), "failed")
        if self.is_overflow:
            advice = "cannot fit the conversation. Start a new thread, or choose a larger model"
        detail = str(cause) or type(cause).__name__
        # Providers quote the key that they refuse.
        for secret in _secrets(model.arguments):
            detail = detail.replace(secret, "***")
        super().__init__(f"Model '{model.name}' {advice}. Details: {detail[:_MAX_DETAIL]}")


def _retry_after(error: Exception) -> float:
    seconds = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else 0


def _connection_fault(error: BaseException | None) -> Exception | None:
    """The SDK's aiohttp transport reports a refused connection as a timeout."""
    while error and not isinstance(error, aiohttp.ClientConnectionError):
        error = error.__cause__
    return error if isinstance(error, aiohttp.ClientConnectionError) else None


def _secrets(arguments: dict[str, Any]) -> Iterator[str]:
    for name, value in arguments.items():
        if isinstance(value, dict):
            yield from _secrets(value)
        elif isinstance(value, str) and len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            yield value
