"""A model that streams reasoning, text, a tool call and its usage."""

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk


class ChunkedModel(BaseChatModel):
    """With `reply_id` it reports its tokens, the first under that id, as some providers do."""

    reply_id: str | None = None
    _llm_type = "chunked"

    def _generate(self, *arguments, **options):
        raise AssertionError("This model only streams.")

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        call = {"name": "add", "id": "call-1", "index": 2, "args": '{"a": 1}'}
        for message in (
            AIMessageChunk([{"type": "reasoning", "reasoning": "Hm.", "index": 0}], id=self.reply_id),
            *(AIMessageChunk([{"type": "text", "text": text, "index": 1}]) for text in ("One ", "two.")),
            AIMessageChunk([], tool_call_chunks=[call]),
            AIMessageChunk([], usage_metadata={"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}),
        ):
            chunk = ChatGenerationChunk(message=message)
            if self.reply_id:
                await run_manager.on_llm_new_token(chunk.text, chunk=chunk)
            yield chunk
