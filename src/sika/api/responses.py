"""JSON responses, and the long ones that follow a run: as events, or by waiting for its result."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from sika.api.authentication import token_to_recheck
from sika.api.dependencies import Services, services_of
from sika.auth.principal import Principal
from sika.errors import AuthError, UnavailableError
from sika.runtime import wire
from sika.runtime.runs.request import StreamMode
from sika.runtime.streaming.events import PIECE_BYTES, Event, in_pieces
from sika.storage.records import Run

_Callback = Callable[[], Awaitable[None]] | None

EVENT_STREAM = "text/event-stream"

# An open response sends nothing more once its token has been revoked, or its user disabled, for this long.
_RECHECK_SECONDS = 5
_IDLE_RECHECKS = 12
_WAKES_PER_INTERVAL = 20
_WHOLE_ARRAY_BYTES = 2**20
# A longer array pauses after each item for twice the CPU time that it took, and so has a third of a core.
_PAUSE_FACTOR, _MAX_PAUSE_SECONDS = 2, 0.05
_UNBUFFERED = {
    "Cache-Control": "no-cache, no-transform",
    "Connection": "keep-alive",
    "X-Accel-Buffering": "no",
}


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return wire.encode(content)


async def array_response(items: AsyncIterator[Any]) -> Response:
    """Gives a JSON array, of which a long one is made as it is sent.

    Its start is made at once, so that a failure there has a status. A later one breaks the connection.
    """
    start, size = [], 0
    async for item in items:
        start.append(encoded := wire.encode(item))
        if (size := size + len(encoded)) >= _WHOLE_ARRAY_BYTES:
            break
    else:
        return Response(b"[%b]" % b",".join(start), media_type="application/json")

    async def pieces() -> AsyncIterator[bytes]:
        yield b"[" + b",".join(start)
        start.clear()
        began = time.process_time()
        async for item in items:
            yield b"," + wire.encode(item)
            # A quick reader never makes this wait, and another request needs dozens of turns of the loop.
            await asyncio.sleep(min(_PAUSE_FACTOR * (time.process_time() - began), _MAX_PAUSE_SECONDS))
            began = time.process_time()
        yield b"]"

    return StreamingResponse(pieces(), media_type="application/json")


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
        self._is_within_event = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = TokenCheck(scope)
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        sending = asyncio.create_task(self._send_content(send, token))
        listening = asyncio.create_task(until_disconnect(receive))
        try:
            while not (sending.done() or listening.done()):
                if (wait := self._next_beat() - time.monotonic()) > 0:
                    await asyncio.wait([sending, listening], timeout=wait, return_when="FIRST_COMPLETED")
                else:
                    await token.while_idle()
                    await self._beat(send)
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

    async def _send_content(self, send: Send, token: "TokenCheck") -> None:
        async for data in self._content:
            await token.before_sending()
            self._is_within_event = True
            await send({"type": "http.response.body", "body": data, "more_body": True})
            self._is_within_event = self.media_type == EVENT_STREAM and not data.endswith(b"\n\n")
            self._last_sent = time.monotonic()
            if len(data) >= PIECE_BYTES:
                await asyncio.sleep(0)  # A quick reader never makes this wait, and others need their turn.

    def _next_beat(self) -> float:
        """Rounds the time down, so that idle streams wake together. Waking costs more than a beat does."""
        due = self._last_sent + self._interval
        return due - due % (self._interval / _WAKES_PER_INTERVAL)

    async def _beat(self, send: Send) -> None:
        """Sends a heartbeat, unless that would land in the middle of an event."""
        self._last_sent = time.monotonic()
        if not self._is_within_event:
            await send({"type": "http.response.body", "body": self._heartbeat, "more_body": True})


class TokenCheck:
    """Raises AuthError once the token of an open response has been revoked, or its user disabled."""

    def __init__(self, scope: Scope) -> None:
        self._sika = services_of(scope)
        self._token = token_to_recheck(HTTPConnection(scope))
        self._interval = min(self._sika.config.settings.server.heartbeat_seconds, _RECHECK_SECONDS)
        self.idle_seconds = self._interval * _IDLE_RECHECKS
        self._last_checked = time.monotonic()

    async def before_sending(self) -> None:
        await self._check_after(self._interval)

    async def while_idle(self) -> None:
        """Checks more rarely, since a silent stream gives nothing away and there may be thousands."""
        await self._check_after(self.idle_seconds)

    async def _check_after(self, seconds: float) -> None:
        if self._token and time.monotonic() - self._last_checked >= seconds:
            with suppress(UnavailableError):  # A stream does not need the database.
                await self._sika.auth.logins.user_of(self._token)
            self._last_checked = time.monotonic()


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
    frames = (piece async for batch in batches for piece in in_pieces(batch))
    return LongResponse(sika, frames, EVENT_STREAM, headers, on_disconnect)
