"""A light client of the LangGraph API, so that the server under test gets most of the machine."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import aiohttp
import orjson
from model import Order
from pages import PAGE_BYTES
from servers import Running


@dataclass
class Answer:
    """Times are in seconds."""

    first_token: float = 0
    delays: list[float] = field(default_factory=list)  # from the model to here, for each paced token


class Client:
    def __init__(self, server: Running, http: aiohttp.ClientSession) -> None:
        self.server = server
        self._http = http

    @classmethod
    @asynccontextmanager
    async def open(cls, server: Running) -> AsyncIterator[Self]:
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {server.token}"} if server.token else {},
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            raise_for_status=True,
            read_bufsize=2**22,
            timeout=aiohttp.ClientTimeout(total=1800),
        ) as http:
            yield cls(server, http)

    async def request(self, method: str, path: str, **options: Any) -> Any:
        async with self._http.request(method, self.server.api + path, **options) as response:
            return await response.json()

    async def settle(self) -> None:
        """Waits until Sika has indexed and embedded what this user said. The others have no search."""
        while self.server.token:
            if not (await self.request("GET", "/search/status"))["pending"]:
                return
            await asyncio.sleep(0.5)

    async def new_thread(self) -> str:
        return (await self.request("POST", "/threads", json={}))["thread_id"]

    async def ask(self, order: Order, thread_id: str | None = None) -> Answer:
        """On a new thread unless one is given. Raises if any of the text is lost, doubled or out of order."""
        url = f"{self.server.api}/threads/{thread_id or await self.new_thread()}/runs/stream"
        run = {
            "assistant_id": self.server.assistant,
            "input": {"messages": [{"role": "user", "content": order.text}]},
            "stream_mode": ["messages-tuple"],
        }
        answer, words, asked_at = Answer(), [], time.perf_counter()
        async with self._http.post(url, json=run) as response:
            async for text in _texts(response):
                answer.first_token = answer.first_token or time.perf_counter() - asked_at
                words += (fresh := text.split())
                if order.pace:
                    answer.delays += [time.time() - float(sent_at) for sent_at in fresh]
        if len(words) != order.tokens or words != (sorted(set(words)) if order.pace else order.words()):
            raise RuntimeError(f"{order} was answered with {len(words)} tokens: {words[:10]}")
        return answer

    async def work(self, order: Order, stream_mode: str) -> str:
        """Streams a run of many steps on a new thread, and gives its path. Raises if a step is missing."""
        thread = f"/threads/{await self.new_thread()}"
        run = {
            "assistant_id": self.server.assistant,
            "input": {"messages": [{"role": "user", "content": order.text}]},
            "stream_mode": [stream_mode],
            "config": {"recursion_limit": 1000},
        }
        await self.drain("POST", f"{thread}/runs/stream", json=run)
        messages = (await self.request("GET", f"{thread}/state"))["values"]["messages"]
        pages = [message for message in messages if message["type"] == "tool"]
        if {len(page["content"]) for page in pages} != {PAGE_BYTES} or len(pages) != order.steps:
            raise RuntimeError(f"{order} ended after {len(pages)} steps: {messages[-1]}")
        return thread

    async def open_stream(self, method: str, path: str, **options: Any) -> aiohttp.ClientResponse:
        """Gives a response that nobody reads, so that it stalls once a small buffer is full."""
        return await self._http.request(method, self.server.api + path, read_bufsize=2**16, **options)

    async def drain(self, method: str, path: str, **options: Any) -> None:
        async with self._http.request(method, self.server.api + path, **options) as response:
            async for _ in response.content.iter_any():
                pass


async def _texts(response: aiohttp.ClientResponse) -> AsyncIterator[str]:
    event = b""
    async for line in response.content:
        name, _, value = line.strip().partition(b": ")
        if name == b"event":
            event = value
        elif name == b"data" and event == b"error":
            raise RuntimeError(value.decode())
        elif name == b"data" and event == b"messages":
            message, _ = orjson.loads(value)
            if message["type"] in ("AIMessageChunk", "ai") and message["content"]:
                yield message["content"]
