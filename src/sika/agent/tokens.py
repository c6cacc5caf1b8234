"""Estimates how many tokens messages take, since not every provider reports that."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Sequence

from langchain_core.messages import AnyMessage

logger = logging.getLogger(__name__)

_PER_MESSAGE = 4
_PER_IMAGE = 1000
_WARM_UP_SECONDS = 5


def by_characters(text: str) -> int:
    # Bytes, because a Chinese character is about a token where a Latin one is a quarter.
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 4


class TokenCounter:
    def __init__(self, method: str) -> None:
        self._count: Callable[[str], int] = by_characters
        self._warming: threading.Thread | None = None
        self._patience_ends = time.monotonic() + _WARM_UP_SECONDS
        if method == "tiktoken":
            # It downloads its vocabulary, which may hang. A daemon thread holds up neither start nor exit.
            self._warming = threading.Thread(target=self._load_tiktoken, daemon=True)
            self._warming.start()

    async def sizes(self, messages: Sequence[AnyMessage]) -> list[int]:
        if self._warming is None:
            return self._sizes(messages)
        await asyncio.to_thread(self._warming.join, max(0, self._patience_ends - time.monotonic()))
        return await asyncio.to_thread(self._sizes, messages)

    def _sizes(self, messages: Sequence[AnyMessage]) -> list[int]:
        sizes = []
        for message in messages:
            content, size = message.content, _PER_MESSAGE
            if isinstance(content, list):
                size += _PER_IMAGE * sum(
                    isinstance(b, dict) and "image" in str(b.get("type")) for b in content
                )
                content = message.text
            if calls := message.__dict__.get("tool_calls"):
                size += self._count(str(calls))
            sizes.append(size + self._count(content))
        return sizes

    def _load_tiktoken(self) -> None:
        try:
            import tiktoken

            encoding = tiktoken.get_encoding("o200k_base")
        except Exception as error:
            logger.warning(
                "tiktoken could not be loaded, so tokens are counted by characters: %s", type(error).__name__
            )
        else:
            self._count = lambda text: len(encoding.encode_ordinary(text))
