"""What the mocks share: a server on loopback, and a record of what each chat shows."""

import asyncio
import itertools
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web

from support.server import eventually


@dataclass
class Posted:
    """A message of the bot's."""

    id: str
    chat: str
    topic: str | None = None
    markup: str = ""
    is_plain: bool = False
    texts: list = field(default_factory=list)  # as a reader saw it, after each edit
    code: list = field(default_factory=list)  # its code blocks
    file: tuple | None = None

    @property
    def text(self):
        return self.texts[-1] if self.texts else ""


@dataclass
class Said:
    """A person's message."""

    id: str
    sender: str
    chat: str
    is_group: bool
    text: str
    mention: bool = False
    reply_to: "Posted | Said | None" = None
    file: tuple | None = None
    topic: str | None = None


class Person:
    def __init__(self, platform, sender, chat, is_group=False):
        self.platform, self.id, self.chat, self.is_group = platform, sender, chat, is_group

    def within(self, group):
        return Person(self.platform, self.id, group, is_group=True)

    @property
    def replies(self):
        return [posted for posted in self.platform.posted.values() if posted.chat == self.chat]

    @property
    def files(self):
        return [posted.file for posted in self.replies if posted.file]

    def say(self, text="", **more):
        said = Said(self.platform.new_id(), self.id, self.chat, self.is_group, text, **more)
        self.platform.deliver(said)
        return said

    async def sees(self, text, after=0):
        return await eventually(lambda: next((p for p in self.replies[after:] if text in p.text), None))

    async def ask(self, text, expected, **more):
        before = len(self.replies)
        self.say(text, **more)
        return await self.sees(expected, before)


class MockPlatform:
    """`faults[chat]` says how that chat's next calls fail: `slow_down`, `outage` or `markup`."""

    def __init__(self):
        self.posted = {}
        self.said = {}
        self.locales = {}  # by sender, for a platform that tells them
        self.timezones = {}  # likewise
        self.faults = defaultdict(list)
        self.offences = []  # what the real platform would have refused, or should never be sent
        self.is_revoked = False  # Calls are refused, but a connection that is open stays so.
        self.connections = 0
        self.listeners = []
        self.unacknowledged = {}
        self._calls = defaultdict(list)
        self._barred_until = {}
        self._numbers = itertools.count(1000)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._run(self._listen())

    def person(self, sender):
        return Person(self, sender, self.direct_chat(sender))

    def deliver(self, said):
        """As often as it is called. What is not acknowledged comes again on the next connection."""
        self.said[said.id] = said
        self._run(self._deliver(said))

    def drop_connections(self):
        for request, _ in [*self.listeners]:
            self._loop.call_soon_threadsafe(request.transport.abort)

    def close(self):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, call):
        return asyncio.run_coroutine_threadsafe(call, self._loop).result()

    async def _listen(self):
        app = web.Application(client_max_size=64 << 20)
        app.add_routes(self._routes())
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _serve_socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.connections += 1
        self.listeners.append((request, socket))
        try:
            for event in [*self.unacknowledged.values()]:
                await self._push(socket, event)
            async for message in socket:
                await self._acknowledge(socket, message.data)
        finally:
            self.listeners.remove((request, socket))
        return socket

    async def _offer(self, key, event):
        self.unacknowledged[key] = event
        for _, socket in self.listeners[-1:]:
            # The bot may have just died. The event then waits for the next connection, as on the platform.
            with suppress(ConnectionResetError):
                await self._push(socket, event)

    def _fault(self, chat, *limits):
        """How a call fails, if it does. Each limit is a name, a number of calls, and their seconds."""
        now = time.monotonic()
        too_fast = now < self._barred_until.get(chat, 0) or any(
            sum(now - then < seconds for then in self._calls[name]) >= count
            for name, count, seconds in limits
        )
        if too_fast:
            self.offences.append(f"too fast in {chat}")
            return "slow_down"
        for name, *_ in limits:
            self._calls[name].append(now)
        fault = self.faults[chat].pop(0) if self.faults[chat] else None
        if fault == "slow_down":
            self._barred_until[chat] = now + self.RETRY_AFTER
        return fault

    def _show(self, posted, markup, text, code, is_plain):
        posted.markup, posted.code, posted.is_plain = markup, code, is_plain
        posted.texts.append(text)
        self.posted[posted.id] = posted

    # Longer than any gap that a bot keeps by itself.
    RETRY_AFTER = 2
