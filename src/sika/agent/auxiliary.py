"""Auxiliary model calls, which are not part of the conversation: for titles, summaries and suggestions."""

import asyncio
import logging
import re
from collections.abc import Sequence

import orjson
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from sika.agent.messages import shortened
from sika.models.catalog import ModelCatalog
from sika.models.failures import BadReplyError, ModelCallError
from sika.models.streaming import stream_reply
from sika.storage.usage import AUXILIARY_TAG

logger = logging.getLogger(__name__)

_PROMPT = """\
Here is the end of a conversation between a user and an assistant.

{conversation}

Write {count} short follow-up questions that this user might want to send next, in their language and in \
their voice. Reply with a JSON array of strings, and nothing else."""
_RECENT_MESSAGES = 6
_CHARS_PER_MESSAGE = 2000
_SECONDS = 30


async def auxiliary_call(
    models: ModelCatalog, model_name: str | None, prompt: str, seconds: float
) -> AIMessage:
    """Asks a model one question, without thinking and without streaming to the run's readers."""
    choice = models.choose({"model_name": model_name, "thinking_enabled": False})
    config: RunnableConfig = {"tags": [TAG_NOSTREAM, AUXILIARY_TAG]}
    try:
        async with asyncio.timeout(seconds):
            reply = await stream_reply(await models.prepared(choice), [HumanMessage(prompt)], config=config)
        if not reply.text.strip():
            raise BadReplyError("It was empty.")
    except (TimeoutError, BadReplyError) as error:
        raise ModelCallError(models.settings_of(choice), error) from error
    return reply


def filled(template: str, **slots: object) -> str:
    """Fills the named slots of a template. Other braces, in it or in the values, stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda found: str(slots.get(found[1], found[0])), template)


async def suggest(
    models: ModelCatalog, model_name: str | None, turns: Sequence[tuple[str, str]], count: int
) -> list[str]:
    """Writes questions that the user might ask next. A failure gives none."""
    conversation = "\n\n".join(
        f"{role}: {shortened(text, _CHARS_PER_MESSAGE)}" for role, text in turns[-_RECENT_MESSAGES:]
    )
    try:
        reply = await auxiliary_call(
            models, model_name, _PROMPT.format(conversation=conversation, count=count), _SECONDS
        )
        # Models wrap the array in a code fence, or in a sentence.
        items = orjson.loads(reply.text[reply.text.find("[") : reply.text.rfind("]") + 1])
    except (ModelCallError, orjson.JSONDecodeError) as error:
        logger.info("No suggestions were made: %s", error)
        return []
    questions = (" ".join(item.split()) for item in items if isinstance(item, str))
    return list(dict.fromkeys(filter(None, questions)))[:count]
