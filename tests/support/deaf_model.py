"""A model whose client swallows the first stop."""

import asyncio
from contextlib import suppress

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk


class DeafModel(BaseChatModel):
    model: str = "deaf"
    _llm_type = "deaf"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, *arguments, **options):
        raise NotImplementedError

    async def _astream(self, *arguments, **options):
        yield ChatGenerationChunk(message=AIMessageChunk("Pardon?"))
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()
