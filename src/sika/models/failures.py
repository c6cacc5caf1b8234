"""Says what a failed model call means, and what to do about it."""

import re
from collections.abc import Iterator
from typing import Any

from langchain_core import exceptions as lc
from langchain_core.messages import AIMessage

from sika.config.settings import ModelSettings
from sika.errors import RunError

_MAX_QUOTE = 300
_MAX_DETAILS = 2000
_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile("key|token|secret|auth", re.IGNORECASE)

_ADVICE = {
    "model_auth": "refused the API key. Check its `api_key` in config.yaml, or the key's variable.",
    "model_forbidden": "may not be used with this API key. Check the account at the provider.",
    "model_not_found": "is unknown to the provider. Check its `model` and `base_url` in config.yaml.",
    "model_quota": "has no credit or quota left. Check the plan at the provider.",
    "model_rate_limited": "is over its rate limit. Wait a moment, and try again.",
    "model_unavailable": "is overloaded, or has a fault at the provider. Try again in a moment.",
    "model_timeout": "did not answer in time. Try again, or raise its `timeout` or `stream_chunk_timeout`.",
    "model_unreachable": "could not be reached. Check its `base_url`, and that the service is up.",
    "model_interrupted": "was cut off before the end of its reply. Try again.",
    "model_bad_response": "sent something that is not a reply.",
    "model_refused_request": "refused the request. Check its settings in config.yaml.",
    "context_overflow": "cannot fit the conversation. Start a new thread, or choose a larger model.",
    "model_failed": "failed.",
}
_TRANSIENT = ("model_rate_limited", "model_unavailable", "model_unreachable", "model_interrupted")
_MAY_BE_BILLED = ("model_timeout", "model_interrupted")
# For these the advice alone does not name the cause, so the provider is quoted.
_QUOTED = ("model_forbidden", "model_quota", "model_refused_request", "model_bad_response", "model_failed")

_BY_STATUS = {
    401: "model_auth",
    402: "model_quota",
    403: "model_forbidden",
    404: "model_not_found",
    413: "context_overflow",
    429: "model_rate_limited",
    **dict.fromkeys((408, 409, 425), "model_unavailable"),
}
# By name, since each provider's client has an HTTP library of its own. The first that matches counts.
_BY_CLASS = {
    "model_unreachable": {
        "ClientConnectorError",
        "ConnectionTimeoutError",
        "ConnectError",
        "ConnectionRefusedError",
    },
    "model_interrupted": {
        *("IncompleteStreamError", "ServerDisconnectedError", "ClientPayloadError", "ClientOSError"),
        *("RemoteProtocolError", "ReadError", "WriteError", "ConnectionResetError"),
    },
    "model_timeout": {"SocketTimeoutError", "ReadTimeout"},
}
_BY_WIDER_CLASS = {
    "model_unreachable": {"ConnectTimeout", "ModelConnectionError", "ConnectionError"},
    "model_timeout": {"TimeoutError", "ModelTimeoutError"},
    "model_rate_limited": {"ModelRateLimitError"},
    "model_unavailable": {"ModelAPIError"},
}


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"context.(length|window|size)",
    r"too many (input )?tokens",
    r"(prompt|input|request) (is )?too (long|large)",
    r"range of input length",  # DashScope
    r"exceeded model token limit",  # Kimi
    r"prompt exceeds max length|prompt ?超长|tokens in request more than max",  # GLM
    r"maximum prompt length",  # xAI
    r"input token count.{0,40}exceeds",  # Gemini
    r"reduce the length of the messages",  # Groq
)
# These say more than the status that they come with.
_BY_WORDS = {
    "model_quota": _any_of("insufficient.(quota|balance|credits)", "credit balance", "out of credit"),
    "model_auth": _any_of("api.key.(not valid|invalid)", "authentication_error"),
}
# An error inside a stream has no status of its own.
_BY_WORDS_IN_STREAM = {
    "model_rate_limited": _any_of("rate.limit", "resource_exhausted"),
    "model_unavailable": _any_of(
        "overloaded", "unavailable", r"(server|\bapi|timeout)_error", "system_resource"
    ),
    "model_refused_request": _any_of("invalid_request"),
}
_STALE_STATE = _any_of("signature", "encrypted.content", r"thinking`? block", "reasoning'? item")


class BadReplyError(Exception):
    """A reply that cannot be used. The message is Sika's own, and fit to show."""


class ModelCallError(RunError):
    """A failed call, with a code and advice for its cause. `streamed` is the reply as far as it came."""

    def __init__(self, model: ModelSettings, cause: Exception, streamed: AIMessage | None = None) -> None:
        causes = list(_causes(cause))
        code = _code(causes)
        details = _without_secrets(f"{type(cause).__name__}: {cause}".removesuffix(": "), model)
        quote = f" {_without_secrets(_quote(causes), model)[:_MAX_QUOTE]}" if code in _QUOTED else ""
        super().__init__(f"Model '{model.name}' {_ADVICE[code]}{quote}", code, details[:_MAX_DETAILS])
        self.streamed = streamed
        self.retry_after = _retry_after(causes)
        self.is_overflow = code == "context_overflow"
        # Silence is not tried again, since each try would take as long once more.
        self.is_transient = code in _TRANSIENT
        self.is_refusal = code == "model_refused_request"
        self.is_stale_state = self.is_refusal and bool(_STALE_STATE.search(details))


def may_have_been_billed(error: BaseException) -> bool:
    """Whether a provider may have begun work on a call that ended like this: stopped, silent or cut off."""
    return not isinstance(error, Exception) or _code([*_causes(error)]) in _MAY_BE_BILLED


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _code(causes: list[BaseException]) -> str:
    error, status = causes[0], _status(causes)
    if isinstance(error, BadReplyError):
        return "model_bad_response"
    words = f"{error} {_body(causes)}"
    if status != 429 and (isinstance(error, lc.ContextOverflowError) or _OVERFLOW.search(words)):
        return "context_overflow"
    for code, pattern in (_BY_WORDS if status else _BY_WORDS | _BY_WORDS_IN_STREAM).items():
        if pattern.search(words):
            return code
    if broken := _by_class(causes, _BY_CLASS):
        return broken
    if status:
        return _BY_STATUS.get(status, "model_unavailable" if status >= 500 else "model_refused_request")
    return _by_class(causes, _BY_WIDER_CLASS) or "model_failed"


def _by_class(causes: list[BaseException], table: dict[str, set[str]]) -> str | None:
    classes = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    return next((code for code, names in table.items() if names & classes), None)


def _body(causes: list[BaseException]) -> dict[str, Any]:
    """Returns the error object that the provider sent."""
    bodies = (getattr(cause, name, None) for cause in causes for name in ("body", "details"))
    body = next((body for body in bodies if isinstance(body, dict)), {})
    return body["error"] if isinstance(body.get("error"), dict) else body


def _status(causes: list[BaseException]) -> int | None:
    """Returns the HTTP status of the response, or else the one that an error event names."""
    given = (getattr(cause, name, None) for cause in causes for name in ("status_code", "code"))
    numbers = (int(str(n)) for n in (*given, _body(causes).get("code")) if str(n).isdecimal())
    return next((number for number in numbers if 400 <= number < 600), None)


def _quote(causes: list[BaseException]) -> str:
    said = _body(causes).get("message") or getattr(causes[0], "error", None)
    return f"The provider said: {said}" if isinstance(said, str) else str(causes[0])


def _retry_after(causes: list[BaseException]) -> float:
    headers = getattr(getattr(causes[0], "response", None), "headers", {})
    seconds = headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else 0


def _without_secrets(text: str, model: ModelSettings) -> str:
    """Masks keys, since providers quote the one that they refuse, and replaces invalid Unicode."""
    for secret in _secrets(model.arguments):
        text = text.replace(secret, "***")
    return text.encode(errors="replace").decode()


def _secrets(arguments: dict[str, Any]) -> Iterator[str]:
    for name, value in arguments.items():
        if isinstance(value, dict):
            yield from _secrets(value)
        elif isinstance(value, str) and len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name):
            yield value
