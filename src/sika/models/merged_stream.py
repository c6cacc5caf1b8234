"""Reads a chat-completions response as raw SSE lines, and hands LangChain one chunk for many tokens.

LangChain spends more than ten times as much CPU on a chunk as it takes to parse a token.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from typing import Any, Self

import httpx2
import openai
import orjson

from sika.models.deltas import DeltaMerger
from sika.storage.records import Json

_REQUEST_OPTIONS = {"extra_headers": "headers", "extra_query": "params", "timeout": "timeout"}
_PREVIEW_BYTES = 300


class Pacer:
    """How long tokens may gather. All streams share one, which bounds their total rate of chunks."""

    IDLE_WINDOW, MAX_WINDOW, PER_STREAM = 0.015, 0.1, 0.001

    def __init__(self) -> None:
        self.streams = 0

    @property
    def window(self) -> float:
        return min(self.MAX_WINDOW, max(self.IDLE_WINDOW, self.streams * self.PER_STREAM))


class MergingCompletions:
    """Stands in for the SDK's `chat.completions`, and changes only how a stream is read."""

    def __init__(self, client: openai.AsyncOpenAI, pacer: Pacer) -> None:
        self._client = client
        self._url = str(client.base_url.copy_with(path=f"{client.base_url.path}chat/completions"))
        self._pacer = pacer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client.chat.completions, name)

    async def create(self, **payload: Any) -> Any:
        if not payload.get("stream") or payload.get("logprobs"):
            return await self._client.chat.completions.create(**payload)
        options: Any = {
            ours: payload.pop(name) for name, ours in _REQUEST_OPTIONS.items() if payload.get(name)
        }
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
        return _MergedStream(unread.response, self._pacer)


class _MergedStream:
    def __init__(self, response: httpx2.Response, pacer: Pacer) -> None:
        self._response = response
        self._pacer = pacer
        self._merger = DeltaMerger()
        self._received = bytearray()
        self._arrived = asyncio.Event()
        self._events_seen = 0
        self._cut_off = False
        self._stray_text = b""

    async def __aenter__(self) -> Self:
        self._pacer.streams += 1
        self._reader = asyncio.create_task(self._read())
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._pacer.streams -= 1
        self._reader.cancel()
        await self._response.aclose()

    async def __aiter__(self) -> AsyncGenerator[Json]:
        not_before = 0.0
        while True:
            await self._arrived.wait()
            if (delay := not_before - time.monotonic()) > 0 and not self._reader.done():
                await asyncio.wait([self._reader], timeout=delay)
            self._arrived.clear()
            closed = self._reader.done()
            failure = self._reader.result() if closed else None
            if self._parse(whole=closed and not failure):
                break
            if event := self._merger.take():
                yield event
                not_before = time.monotonic() + self._pacer.window
            if failure or self._cut_off:
                raise failure or self._broken()
        if not self._events_seen:
            raise self._error(
                f"the endpoint did not answer with a chat stream, but with {self._stray_text!r}"
            )
        yield self._merger.take(last=True) or {}

    async def _read(self) -> Exception | None:
        try:
            async for data in self._response.aiter_bytes():
                self._received += data
                self._arrived.set()
        except httpx2.TimeoutException:
            return openai.APITimeoutError(self._response.request)
        except httpx2.HTTPError:
            return self._broken()
        finally:
            self._arrived.set()
        return None

    def _parse(self, *, whole: bool) -> bool:
        """Feed the complete lines to the merger. Returns whether the stream is over."""
        end = len(self._received) if whole else self._received.rfind(b"\n") + 1
        lines = self._received[:end].splitlines()
        del self._received[:end]
        for line in lines:
            if line.startswith(b"data:"):
                if line[5:].lstrip().startswith(b"[DONE]"):
                    return True
                self._add_event(line[5:])
            elif line and not self._events_seen:
                self._stray_text = (self._stray_text + line)[:_PREVIEW_BYTES]
        if whole and self._events_seen and not self._merger.is_finished:
            self._cut_off = True
        return whole and not self._cut_off

    def _add_event(self, data: bytearray) -> None:
        try:
            event = orjson.loads(data)
            if not (error := event.get("error")):
                self._merger.add(event)
                self._events_seen += 1
                return
        except (ValueError, TypeError, AttributeError, LookupError) as cause:
            if not data.strip():
                return
            raise self._error(
                f"the endpoint sent a malformed event: {bytes(data[:_PREVIEW_BYTES])!r}"
            ) from cause
        raise self._error(str(error.get("message", error) if isinstance(error, dict) else error), error)

    def _broken(self) -> openai.APIError:
        return openai.APIConnectionError(message="The reply was cut off.", request=self._response.request)

    def _error(self, message: str, body: object = None) -> openai.APIError:
        return openai.APIError(message, self._response.request, body=body)
