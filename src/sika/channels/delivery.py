"""Sends one reply. Each part is noted in the database as it goes, so that a later attempt sends the rest."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sika.channels.answers import Answer, Answers, Draft
from sika.channels.markdown import literal
from sika.channels.pacing import Pacer
from sika.channels.pages import Page, paginate
from sika.channels.platform import Action, Incoming, Platform, RejectedError, UnreachableError
from sika.errors import InvalidInputError, NotFoundError
from sika.storage import channels
from sika.storage.channels import Exchange
from sika.storage.database import Database
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath

logger = logging.getLogger(__name__)

_DRAFT_SECONDS = 0.7
_WORKING = "…"


class Delivery:
    def __init__(self, database: Database, platform: Platform, pacer: Pacer, exchange: Exchange) -> None:
        self._database = database
        self._platform = platform
        self._pacer = pacer
        self._exchange = exchange
        self._to = Incoming.model_validate(exchange.message)
        self._shown: Page | None = None

    async def complete(self, answers: Answers) -> None:
        """May be called again after an UnavailableError."""
        exchange = self._exchange
        if exchange.owner_id and exchange.run_id:
            answer = await self._streamed(partial(answers.of, exchange.owner_id, exchange.run_id))
        else:
            answer = Answer([exchange.notice or ""])
        pages = await self._pages(*answer.texts) or await self._pages("Done.")
        parts = [
            *(partial(self._send_page, page) for page in pages),
            *(partial(self._send_file, files, path) for files, path in answer.files),
        ]
        for send in parts[self._exchange.parts_sent :]:
            await send()

    async def _streamed(self, answer_of: Callable[[Draft], Coroutine[Any, Any, Answer]]) -> Answer:
        draft: Draft = {}
        answer = asyncio.create_task(answer_of(draft))
        try:
            while not (await asyncio.wait([answer], timeout=_DRAFT_SECONDS))[0]:
                if not self._exchange.parts_sent:
                    await self._show_draft(draft)
            return answer.result()
        finally:
            answer.cancel()

    async def _show_draft(self, draft: Draft) -> None:
        """A draft never waits for its turn, which leaves the rate limit to finished answers."""
        action: Action = "edit" if self._exchange.reply_id else "send"
        if self._pacer.wait_for(self._platform.gaps(self._to, action)):
            return
        page = (await self._pages(*draft.values()) or await self._pages(_WORKING))[-1]
        if page != self._shown:
            with suppress(RejectedError, UnreachableError):
                self._shown = page
                await self._put(page, action, counts=False)

    async def _send_page(self, page: Page) -> None:
        if self._exchange.reply_id and not self._exchange.parts_sent:
            # Someone may have deleted the draft.
            with suppress(RejectedError):
                return await self._put(page, "edit")
        try:
            await self._put(page, "send")
        except RejectedError as error:
            await self._apologise("a part of the answer", error)

    async def _send_file(self, files: ThreadFiles, path: VirtualPath) -> None:
        name = path.parts[-1]
        try:
            content = await asyncio.to_thread(files.read, path, self._platform.max_file_bytes)
            await self._call(
                "send", partial(self._platform.send_file, self._to, name, content, part=self._part)
            )
        except (RejectedError, InvalidInputError, NotFoundError) as error:
            await self._apologise(name, error)

    async def _apologise(self, what: str, error: Exception) -> None:
        logger.warning("Could not send %s to %s: %s", what, self._exchange.channel, error)
        pages = await self._pages(literal(f"I could not send {what}. {error}"))
        await self._put(pages[0], "send")

    async def _put(self, page: Page, action: Action, *, counts: bool = True) -> None:
        request: Callable[..., Awaitable[str | None]]
        if action == "edit":
            request = partial(self._platform.edit, self._to, self._exchange.reply_id or "")
        else:
            request = partial(self._platform.send, self._to, part=self._part if counts else -1)
        try:
            await self._call(action, partial(request, page.marked_up, plain=False), counts=counts)
        except RejectedError as error:
            logger.info("Trying plain text, since %s refused a message: %s", self._exchange.channel, error)
            await self._call(action, partial(request, page.plain, plain=True), counts=counts)

    async def _call(
        self, action: Action, request: Callable[[], Awaitable[str | None]], *, counts: bool = True
    ) -> None:
        async def call_and_note() -> None:
            message_id = await request()
            if counts or message_id:
                changes: dict[str, Any] = (
                    {"parts_sent": self._part + 1} if counts else {"reply_id": message_id}
                )
                self._exchange = replace(self._exchange, **changes)
                await self._database.write(channels.update_exchange, self._exchange, **changes)

        await self._pacer.call(self._platform.gaps(self._to, action), lambda: _uncut(call_and_note()))

    @property
    def _part(self) -> int:
        return self._exchange.parts_sent

    async def _pages(self, *texts: str) -> list[Page]:
        return await asyncio.to_thread(paginate, texts, self._platform.dialect)


async def _uncut(step: Coroutine[Any, Any, None]) -> None:
    """A restart between sending and noting would send the part twice, so a cancellation waits for both."""
    task = asyncio.create_task(step)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
