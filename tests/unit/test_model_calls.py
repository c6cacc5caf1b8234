"""One call to a model."""

from types import SimpleNamespace

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGenerationChunk

from sika.models.providers import COMPATIBLE
from sika.models.streaming import stream_reply


class ClaudeElsewhere(ChatAnthropic):
    """Makes its request as the classes for other clouds do, and answers with the last block of it."""

    @property
    def _llm_type(self):
        return "anthropic-elsewhere"

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        payload = self._get_request_payload(messages, cache_control={"type": "ephemeral"})
        yield ChatGenerationChunk(message=AIMessageChunk(str(payload["messages"][-1]["content"][-1])))


async def test_a_model_class_that_writes_into_a_block_leaves_the_transcript_as_it_was():
    block = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Pears."}}
    message = HumanMessage([dict(block)])
    chat = ClaudeElsewhere(model="claude-sonnet-4-5", api_key="unused", require_finish_signal=False)
    reply = await stream_reply(SimpleNamespace(chat=chat, provider=COMPATIBLE, chunk_timeout=None), [message])
    assert ("cache_control" in reply.text, message.content) == (True, [block])
