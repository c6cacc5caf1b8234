"""The thread-scoped protocol on a WebSocket."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from uuid import uuid4

from pydantic import BaseModel, ValidationError
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from sika.api.authentication import principal_for_post
from sika.api.commands import CommandError, ProtocolCommand, carry_out, refused, succeeded
from sika.api.dependencies import Services
from sika.api.errors import response_to
from sika.api.responses import TokenCheck
from sika.api.routing import parse_body, too_large, unknown_fields
from sika.auth.principal import Principal
from sika.errors import InvalidInputError, NotFoundError, SikaError
from sika.runtime import wire
from sika.runtime.streaming.events import Event
from sika.runtime.streaming.protocol import Cursor, Subscription
from sika.storage.records import Json

MAX_SUBSCRIPTIONS = 256

# The clients read a close code as this plus an HTTP status, and by that decide whether to reconnect.
_STATUS_CODES = 4000
# The JS client sends its subscriptions in a burst, and at a run's end it stops them all, also those that are
# still on their way. So an end is not sent sooner than this after a subscription.
_SETTLE_SECONDS = 0.2


class _Unsubscription(BaseModel):
    subscription_id: str


class ThreadSocket:
    """Serves one socket. Each message counts as the POST that it stands for, and is authenticated as that.

    All subscriptions share one reader. A client hands each event to all of its own that match, so with
    a reader each, the end of a run could overtake that run's other events.
    """

    def __init__(self, sika: Services, socket: WebSocket, thread_id: str) -> None:
        self._sika = sika
        self._socket = socket
        self._thread_id = thread_id
        self._token = TokenCheck(socket.scope)
        self._cursors: dict[str, Cursor] = {}
        self._tasks = asyncio.TaskGroup()
        self._reader: asyncio.Task[None] | None = None

    async def serve(self) -> None:
        """Goes on until the client leaves, or until what would refuse or end an HTTP request."""
        await self._socket.accept()
        try:
            async with self._tasks:
                self._tasks.create_task(self._watch_token())
                while True:
                    await self._answer(await self._receive())
        except* WebSocketDisconnect:
            pass
        except* SikaError as ended:
            error = ended.exceptions[0]
            assert isinstance(error, SikaError)
            if not self._is_gone:
                with suppress(WebSocketDisconnect):
                    await self._socket.close(_STATUS_CODES + response_to(error).status_code, error.code)

    async def _receive(self) -> bytes:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        body: bytes = message.get("bytes") or (message.get("text") or "").encode()
        if len(body) > (limit := self._sika.config.settings.server.max_body_bytes):
            raise too_large(limit, "server.max_body_bytes")
        return body

    async def _answer(self, body: bytes) -> None:
        given = None
        try:
            given = await parse_body(body)
            command = ProtocolCommand.model_validate(given, extra=unknown_fields(self._sika))
            if command.method == "subscription.subscribe":
                await self._subscribe(command)
            elif command.method == "subscription.unsubscribe":
                await self._unsubscribe(command)
            else:
                caller = await self._caller("commands", body)
                await self._send(await carry_out(self._sika, caller, self._thread_id, command))
        except (ValidationError, InvalidInputError, CommandError) as error:
            command_id = given.get("id") if isinstance(given, dict) else None
            await self._send(refused(command_id if isinstance(command_id, int) else None, error))

    async def _subscribe(self, command: ProtocolCommand) -> None:
        cursor, its_id = Cursor(Subscription.model_validate(command.params)), str(uuid4())
        if len(self._cursors) >= MAX_SUBSCRIPTIONS:
            raise InvalidInputError("subscription", f"a socket may have {MAX_SUBSCRIPTIONS}. End one first")
        # First of all, since the client already counts on this subscription's events.
        await self._stop_reader()
        self._cursors[its_id] = cursor
        caller = await self._caller("stream/events", wire.encode(command.params))
        events = await self._sika.threads.subscribe(caller, self._thread_id, self._cursors.values())
        await self._send(succeeded(command.id, {"subscription_id": its_id}))
        self._reader = self._tasks.create_task(self._forward(events))

    async def _unsubscribe(self, command: ProtocolCommand) -> None:
        its_id = _Unsubscription.model_validate(command.params).subscription_id
        if self._cursors.pop(its_id, None) is None:
            raise CommandError("no_such_subscription", f"There is no subscription '{its_id[:100]}'.")
        if not self._cursors:
            await self._stop_reader()
        await self._send(succeeded(command.id, {}))

    async def _stop_reader(self) -> None:
        if self._reader:
            self._reader.cancel()
            await asyncio.wait([self._reader])

    async def _forward(self, batches: AsyncIterator[list[Event]]) -> None:
        settled_at = time.monotonic() + _SETTLE_SECONDS
        async for batch in batches:
            if batch and _is_ending(batch[-1]):
                await asyncio.sleep(settled_at - time.monotonic())
            await self._token.before_sending()
            for event in batch:
                await self._write(event.encoded_data)
        raise NotFoundError("Thread", self._thread_id)

    async def _watch_token(self) -> None:
        while True:
            await asyncio.sleep(self._token.idle_seconds)
            await self._token.while_idle()

    async def _caller(self, route: str, body: bytes) -> Principal:
        await self._sika.config.refresh()
        return await principal_for_post(self._socket, f"/api/threads/{self._thread_id}/{route}", body)

    async def _send(self, answer: Json) -> None:
        await self._write(wire.encode(answer))

    async def _write(self, message: bytes) -> None:
        if self._is_gone:
            raise WebSocketDisconnect
        await self._socket.send_text(message.decode())

    @property
    def _is_gone(self) -> bool:
        """Whether a write has failed. Starlette takes any further one for a bug."""
        return self._socket.application_state is WebSocketState.DISCONNECTED


def _is_ending(event: Event) -> bool:
    return event.mode == "lifecycle" and event.data["params"]["data"]["event"] not in ("started", "running")
