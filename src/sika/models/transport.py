"""What the server's OpenAI-compatible models share, across versions of the config."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

import httpx2
import openai

from sika.models.merged_stream import Pacer


@dataclass(frozen=True)
class Transport:
    http: httpx2.AsyncClient | None = None
    pacer: Pacer = field(default_factory=Pacer)

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        # aiohttp parses HTTP in C. The SDK's default client does it in Python, once for every token.
        limits = httpx2.Limits(max_connections=0, keepalive_expiry=30)
        async with await asyncio.to_thread(openai.DefaultAioHttpClient, limits=limits) as http:
            yield cls(http)
