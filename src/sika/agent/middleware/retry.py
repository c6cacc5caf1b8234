"""Tries a model call again after a passing fault, without showing any text twice."""

import asyncio
import logging
import random

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage
from langgraph.constants import TAG_NOSTREAM

from sika.agent import model_call
from sika.agent.middleware.base import Middleware, ModelHandler, ModelResult, Request
from sika.agent.model_call import announce, withdraw
from sika.config.middleware import RetrySettings
from sika.models.failures import ModelCallError
from sika.models.tokens import has_output

logger = logging.getLogger(__name__)

_MAX_DELAY_SECONDS = 60


class ModelRetry(Middleware):
    def __init__(self, settings: RetrySettings) -> None:
        self._settings = settings

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        shown: AIMessage | None = None
        attempt = 1
        while True:
            try:
                response = await handler(request)
            except ModelCallError as error:
                if not error.is_transient or attempt >= self._settings.max_attempts:
                    error.streamed = shown or error.streamed
                    raise
                if shown is None and error.streamed and not has_output(error.streamed):
                    withdraw(error.streamed)  # It was opened, and no more.
                elif shown is None and (shown := error.streamed):
                    # From here on the reply is held back, until we know how it compares with what was shown.
                    quiet = request.model.model_copy(
                        update={"tags": [*(request.model.tags or ()), TAG_NOSTREAM]}
                    )
                    request = request.override(model=quiet)
                backoff = self._settings.first_delay_seconds * 2 ** (attempt - 1) * random.uniform(0.75, 1.25)
                delay = min(_MAX_DELAY_SECONDS, max(backoff, error.retry_after))
                attempt += 1
                logger.info("Trying again. %s %s", error, error.details)
                model_call.report(
                    "retrying",
                    code=error.code,
                    attempt=attempt,
                    max_attempts=self._settings.max_attempts,
                    seconds=round(delay, 1),
                )
                await asyncio.sleep(delay)
            else:
                return response if shown is None else ModelResponse([_take_over(shown, response.result[0])])


def _take_over(shown: AIMessage, reply: BaseMessage) -> BaseMessage:
    """Stream the rest of the reply if it begins as the broken one did. Otherwise withdraw that one."""
    if not (shown.tool_calls or shown.invalid_tool_calls) and reply.text.startswith(shown.text):
        reply = reply.model_copy(update={"id": shown.id})
        announce(reply, reply.text[len(shown.text) :])
    else:
        withdraw(shown)
    return reply
