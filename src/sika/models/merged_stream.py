"""Reads a chat-completions response as raw SSE lines, and hands LangChain one chunk for many tokens.

LangChain spends more than ten times as much CPU on a chunk as it takes to parse a token.
"""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import httpx2
import openai
import orjson
from langchain_core.exceptions import IncompleteStreamError

from sika.models.deltas import DeltaMerger
from sika.models.failures import BadReplyError
from sika.storage.records import Json

_REQUEST_OPTIONS = {"extra_headers": "headers", "extra_query": "params", "timeout": "timeout"}
_PREVIEW_BYTES = 200
_LINGER_SECONDS = 2
_MAX_PLAIN_BYTES = 16 << 20
# How OpenRouter and DeepSeek end a reply that failed on their side.
_FAILED = ("error", "insufficient_system_resource")


class ChunkThrottle:
    """Sets how long tokens may gather. All streams share one, which bounds their total rate of chunks."""

    IDLE_WINDOW, MAX_WINDOW, PER_STREAM = 0.015, 0.1, 0.001

    def __init__(self) -> None:
        self.streams = 0

    @property
    def window(self) -> float:
        """The seconds for which tokens gather, which grow with the number of open streams."""
        return min(self.MAX_WINDOW, max(self.IDLE_WINDOW, self.streams * self.PER_STREAM))


@dataclass(frozen=True)
class HttpPool:
    """The HTTP client and throttle that OpenAI-compatible models share, across versions of the config."""

    http: httpx2.AsyncClient | None = None
    throttle: ChunkThrottle = field(default_factory=ChunkThrottle)

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        # aiohttp parses HTTP in C. The SDK's default client does it in Python, once for every token.
        limits = httpx2.Limits(max_connections=0, keepalive_expiry=30)
        async with await asyncio.to_thread(openai.DefaultAioHttpClient, limits=limits) as http:
            yield cls(http)


class MergingCompletions:
    """Stands in for the SDK's `chat.completions`, and changes only how a stream is read."""

    def __init__(self, client: openai.AsyncOpenAI, throttle: ChunkThrottle, *, reads_call_tags: bool) -> None:
        self._client = client
        self._reads_call_tags = reads_call_tags
        self._url = str(client.base_url.copy_with(path=f"{client.base_url.path}chat/completions"))
        self._throttle = throttle

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client.chat.completions, name)

    async def create(self, **payload: Any) -> Any:
        if not payload.get("stream") or payload.get("logprobs"):
            return await self._client.chat.completions.create(**payload)
        options: Any = {ours: payload.pop(key) for key, ours in _REQUEST_OPTIONS.items() if payload.get(key)}
        extra_body = payload.pop("extra_body", None) or {}
        # The typed `create` would walk the type hints of every message in the history.
        unread = await self._client.post(
            self._url,
            content=orjson.dumps(payload | extra_body),
            options=options | {"security": {"bearer_auth": True}},
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        merger = DeltaMerger(reads_call_tags=self._reads_call_tags and bool(payload.get("tools")))
        return _MergedStream(unread.response, self._throttle, merger)


class _MergedStream:
    def __init__(self, response: httpx2.Response, throttle: ChunkThrottle, merger: DeltaMerger) -> None:
        self._response = response
        self._throttle = throttle
        self._merger = merger
        self._received = bytearray()
        self._arrived = asyncio.Event()
        self._has_events = False
        self._is_over = False
        self._plain_body = bytearray()  # what came in place of events

    async def __aenter__(self) -> Self:
        self._throttle.streams += 1
        self._reader = asyncio.create_task(self._read())
        self._reader.add_done_callback(lambda _: self._arrived.set())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._throttle.streams -= 1
        if not self._is_over:
            self._reader.cancel()
            await self._response.aclose()
        elif not self._reader.done():
            # Closing before the body's last bytes would cost the next call a new connection and handshake.
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._reader.cancel)

    async def __aiter__(self) -> AsyncGenerator[Json]:
        not_before = 0.0
        while True:
            await self._arrived.wait()
            if (delay := not_before - time.monotonic()) > 0 and not self._reader.done():
                await asyncio.wait([self._reader], timeout=delay)
            self._arrived.clear()
            closed = self._reader.done()
            failure = self._reader.result() if closed else None
            try:
                if self._parse(whole=closed and not failure):
                    break
            except (openai.APIError, BadReplyError, IncompleteStreamError) as error:
                failure = error
            # What came before a failure is handed on first.
            if event := self._merger.take():
                yield event
                not_before = time.monotonic() + self._throttle.window
            if failure:
                raise failure
        self._is_over = True
        yield self._merger.take(last=True) or {}

    async def _read(self) -> Exception | None:
        try:
            async for data in self._response.aiter_bytes():
                self._received += data
                self._arrived.set()
        except httpx2.TimeoutException:
            return TimeoutError("The stream fell silent.")
        except httpx2.HTTPError as error:
            return IncompleteStreamError(f"The connection broke: {error}")
        finally:
            await self._response.aclose()
        return None

    def _parse(self, *, whole: bool) -> bool:
        """Feeds the complete lines to the merger. Returns whether the stream is over."""
        end = len(self._received) if whole else self._received.rfind(b"\n") + 1
        lines = self._received[:end].splitlines()
        del self._received[:end]
        is_done = False
        for line in lines:
            if line.startswith(b"data:"):
                if is_done := line[5:].lstrip().startswith(b"[DONE]"):
                    break
                if line[5:].strip():
                    self._add_event(line[5:])
            elif not (self._has_events or line.startswith(b":")) and len(self._plain_body) < _MAX_PLAIN_BYTES:
                self._plain_body += line
        if (whole or is_done) and not self._has_events:
            self._add_plain_body()
        elif whole and not (is_done or self._merger.finish_reason):
            raise IncompleteStreamError
        return whole or is_done

    def _add_plain_body(self) -> None:
        """Reads the body as one JSON document, which is how some servers answer a request for a stream."""
        if not self._plain_body:
            raise IncompleteStreamError("The stream ended before its first event.")
        if self._plain_body.lstrip().startswith(b"{"):
            self._add_event(self._plain_body)
        if not self._merger.finish_reason:
            raise BadReplyError(f"Check its `base_url`. It sent: {_preview(self._plain_body)}")

    def _add_event(self, data: bytearray) -> None:
        try:
            event = _decoded(data)
            if not (error := event.get("error")):
                self._merger.add(event)
                self._has_events = True
                if self._merger.finish_reason not in _FAILED:
                    return
                fallback = {"code": 503, "message": self._merger.finish_reason}
                error = event["choices"][0].get("error") or fallback
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as cause:
            raise BadReplyError(f"One event was malformed: {_preview(data)}") from cause
        body = error if isinstance(error, dict) else {"message": str(error)}
        raise openai.APIError(str(body.get("message", body)), self._response.request, body=body)


def _decoded(data: bytearray) -> Any:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return json.loads(data)  # Slower, but it takes half a character, whose rest is in the next event.


def _preview(data: bytearray) -> str:
    return data[:_PREVIEW_BYTES].decode(errors="replace").strip()
