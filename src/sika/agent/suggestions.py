"""Questions that the user might ask next."""

import logging
from collections.abc import Sequence

import orjson

from sika.agent.asides import ask_aside
from sika.agent.messages import shortened
from sika.models.catalog import ModelCatalog
from sika.models.failures import ModelCallError
from sika.storage import usage
from sika.storage.records import Json

logger = logging.getLogger(__name__)

_PROMPT = """\
Here is the end of a conversation between a user and an assistant.

{conversation}

Write {count} short follow-up questions that this user might want to send next, in their language and in \
their voice. Reply with a JSON array of strings, and nothing else."""
_RECENT_MESSAGES = 6
_CHARS_PER_MESSAGE = 2000
_SECONDS = 30


async def suggest(
    models: ModelCatalog, model_name: str | None, turns: Sequence[tuple[str, str]], count: int
) -> tuple[list[str], list[Json]]:
    """The questions, and the usage. A failure gives none, since they are only a convenience."""
    spent: list[Json] = []
    conversation = "\n\n".join(
        f"{role}: {shortened(text, _CHARS_PER_MESSAGE)}" for role, text in turns[-_RECENT_MESSAGES:]
    )
    try:
        reply = await ask_aside(
            models, model_name, _PROMPT.format(conversation=conversation, count=count), _SECONDS
        )
        spent.append(usage.of_reply(reply, models.choose({"model_name": model_name}).name, usage.MIDDLEWARE))
        # Models wrap the array in a code fence, or in a sentence.
        items = orjson.loads(reply.text[reply.text.find("[") : reply.text.rfind("]") + 1])
    except (ModelCallError, orjson.JSONDecodeError) as error:
        logger.info("No suggestions were made: %s", error)
        return [], spent
    questions = (" ".join(item.split()) for item in items if isinstance(item, str))
    return list(dict.fromkeys(filter(None, questions)))[:count], spent
