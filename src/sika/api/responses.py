"""JSON responses, and the long ones that follow a run: as events, or by waiting for its result."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from sika.api.authentication import token_to_recheck
from sika.api.dependencies import Services, services_of
from sika.auth.principal import Principal
from sika.errors import AuthError, UnavailableError
from sika.runtime import wire
from sika.runtime.runs.request import StreamMode
from sika.runtime.streaming.log import Event
from sika.storage.records import Run

_Callback = Callable[[], Awaitable[None]] | None

EVENT_STREAM = "text/event-stream"

# An open response sends nothing more once its token has been revoked, or its user disabled, for this long.
RECHECK_SECONDS = 5
_UNBUFFERED = {
    "Cache-Control": "no-cache, no-transform",
    "Connection": "keep-alive",
    "X-Accel-Buffering": "no",
}


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return wire.encode(content)


class LongResponse(Response):
    """Sends its headers at once and then `content`, with heartbeats, so that no proxy takes it for dead."""

    def __init__(
        self,
        sika: Services,
        content: AsyncIterator[bytes],
        media_type: str,
        headers: Mapping[str, str],
        on_disconnect: _Callback,
    ) -> None:
        self.status_code = 200
        self.media_type = media_type
        self.background = None
        self.init_headers({**_UNBUFFERED, **headers})
        self._content = content
        # No blank line after the comment: one JS client would take that for an event.
        self._heartbeat = b": heartbeat\n" if media_type == EVENT_STREAM else b"\n"
        self._interval = sika.config.settings.server.heartbeat_seconds
        self._on_disconnect = on_disconnect
        self._last_sent = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        send = while_logged_in(scope, send)
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        sending = asyncio.create_task(self._send_content(send))
        listening = asyncio.create_task(until_disconnect(receive))
        try:
            while not (sending.done() or listening.done()):
                if (silence := time.monotonic() - self._last_sent) >= self._interval:
                    await self._send(send, self._heartbeat)
                else:
                    await asyncio.wait(
                        [sending, listening], timeout=self._interval - silence, return_when="FIRST_COMPLETED"
                    )
            if sending.done():
                sending.result()
                await send({"type": "http.response.body", "body": b""})
            elif self._on_disconnect:
                await self._on_disconnect()
        except (UnavailableError, AuthError):
            pass  # With the body unfinished, the server breaks the connection and the client reconnects.
        finally:
            sending.cancel()
            listening.cancel()

    async def _send_content(self, send: Send) -> None:
        async for data in self._content:
            await self._send(send, data)

    async def _send(self, send: Send, data: bytes) -> None:
        self._last_sent = time.monotonic()
        await send({"type": "http.response.body", "body": data, "more_body": True})


async def require_logged_in(scope: Scope) -> None:
    """Raises AuthError if a request's token has been revoked, or its user disabled, since it began."""
    if token := token_to_recheck(HTTPConnection(scope)):
        with suppress(UnavailableError):  # A stream does not need the database.
            await services_of(scope).auth.logins.user_of(token)


def while_logged_in(scope: Scope, send: Send) -> Send:
    """Makes `send` check the request's token every few seconds."""
    interval = min(services_of(scope).config.settings.server.heartbeat_seconds, RECHECK_SECONDS)
    last_checked = time.monotonic()

    async def checking(message: Message) -> None:
        nonlocal last_checked
        if time.monotonic() - last_checked > interval:
            await require_logged_in(scope)
            last_checked = time.monotonic()
        await send(message)

    return checking


async def until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def run_headers(run: Run, rejoin_at: str) -> dict[str, str]:
    # Clients append Location to their own base URL, so it has no prefix.
    path = f"/threads/{run.thread_id}/runs/{run.run_id}"
    return {"Content-Location": f"/api{path}", "Location": f"{path}/{rejoin_at}"}


def events_response(
    sika: Services,
    caller: Principal,
    run: Run,
    *,
    cancel_on_disconnect: bool,
    modes: Collection[StreamMode] = (),
    last_event_id: str | None = None,
) -> LongResponse:
    headers = run_headers(run, "stream")
    if modes:
        headers["Location"] += "?" + "&".join(f"stream_mode={mode}" for mode in dict.fromkeys(modes))
    on_disconnect = partial(sika.runs.abandon, caller, run) if cancel_on_disconnect else None
    return stream_response(sika, sika.follower.events(run, modes, last_event_id), headers, on_disconnect)


def result_response(
    sika: Services, caller: Principal, run: Run, *, cancel_on_disconnect: bool
) -> LongResponse:
    async def result() -> AsyncIterator[bytes]:
        yield wire.encode(await sika.follower.result(run))

    on_disconnect = partial(sika.runs.abandon, caller, run) if cancel_on_disconnect else None
    return LongResponse(sika, result(), "application/json", run_headers(run, "join"), on_disconnect)


def stream_response(
    sika: Services,
    batches: AsyncIterator[list[Event]],
    headers: dict[str, str],
    on_disconnect: _Callback = None,
) -> LongResponse:
    frames = (b"".join([event.frame for event in batch]) async for batch in batches if batch)
    return LongResponse(sika, frames, EVENT_STREAM, headers, on_disconnect)
