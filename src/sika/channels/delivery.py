"""Turns a run into a chat reply, and sends it: as a draft while the run goes on, and then part by part."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langgraph.types import Interrupt

from sika.channels import phrases, questions
from sika.channels.markdown import Page, paginate
from sika.channels.platform import (
    Action,
    ContentAuditError,
    Incoming,
    Platform,
    RejectedError,
    UnreachableError,
)
from sika.channels.rate_limits import RateLimiter
from sika.channels.wording import Wording, spell_size
from sika.errors import InvalidInputError, NotFoundError
from sika.runtime.streaming.follower import RunFollower
from sika.runtime.threads.state import ThreadStates
from sika.services.replies import Draft, Reply, ReplyService
from sika.storage import channels, runs, threads
from sika.storage.channels import Exchange
from sika.storage.database import Database
from sika.storage.records import Run, RunStatus
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath

logger = logging.getLogger(__name__)

_DRAFT_SECONDS = 0.7
_WORKING = "…"


@dataclass(frozen=True)
class Answer:
    texts: list[str]  # in Markdown
    files: list[tuple[ThreadFiles, VirtualPath]] = field(default_factory=list)


@dataclass(frozen=True)
class Answers:
    """Reads what the run that a message or a schedule started has to say."""

    database: Database
    follower: RunFollower
    states: ThreadStates
    replies: ReplyService

    async def of(self, owner_id: str, run_id: str, wording: Wording, draft: Draft) -> Answer:
        """Waits for a run's stored answer, and keeps `draft` up to date meanwhile."""
        try:
            run = await self.database.read(runs.get, owner_id, None, run_id)
            if run.status.is_active:
                async for events in self.follower.events(run):
                    draft.add(events)
            return await self._answer(await self.replies.of(run), wording)
        except NotFoundError:
            return Answer([wording.say(phrases.DELETED)])

    async def _answer(self, reply: Reply, wording: Wording) -> Answer:
        run, texts = reply.run, [*reply.texts, *memory_changes(reply, wording)]
        if run.error:
            texts.append(wording.say(phrases.FAILED) * bool(run.attempt) + wording.failure(run.error))
            if run.is_unattended:
                texts.append(wording.say(phrases.CHANGE_IN_WEB_APP))
        elif run.status is RunStatus.INTERRUPTED:
            texts.append(wording.say(phrases.STOPPED))
        elif reply.is_cut_off:
            texts.append(wording.say(phrases.CUT_OFF))
        if reply.interrupts:
            texts += await self._questions(run, reply.interrupts, wording)
        return Answer(texts, [(self.replies.files_of(run), path) for path in reply.files])

    async def _questions(self, run: Run, interrupts: Sequence[Interrupt], wording: Wording) -> list[str]:
        if run.is_unattended:  # A reply in the chat would go to the conversation there, and not to this run.
            asked = await asyncio.to_thread(questions.asked, interrupts, wording)
            return [*asked, wording.say(phrases.ANSWER_IN_WEB_APP)]
        thread = await self.database.read(threads.get, run.owner_id, run.thread_id)
        outlasts_queue = self.states.source_of(thread).takes_input_as_answer
        return await asyncio.to_thread(
            questions.worded, interrupts, thread, wording, outlasts_queue=outlasts_queue
        )


def memory_changes(reply: Reply, wording: Wording) -> Iterator[str]:
    """Words each change to the memory, so that none is made unseen."""
    for message in reply.messages:
        if message["type"] == "tool" and message.get("name") == "remember":
            match message.get("artifact"):
                case {"memory": {"after": {"content": str(content)}}}:
                    yield wording.say(phrases.REMEMBERED, fact=content)
                case {"memory": {"before": {"content": str(content)}}}:
                    yield wording.say(phrases.FORGOTTEN, fact=content)


class Delivery:
    """Sends one reply. Each part is noted in the database as it goes, so a later attempt sends the rest."""

    def __init__(
        self,
        database: Database,
        platform: Platform,
        limiter: RateLimiter,
        exchange: Exchange,
        to: Incoming,
        wording: Wording,
    ) -> None:
        self._database = database
        self._platform = platform
        self._limiter = limiter
        self._exchange = exchange
        self._wording = wording
        self._to = to
        self._shown: Page | None = None

    async def complete(self, answers: Answers) -> None:
        """Sends what is left of the reply. It may be called again after an UnavailableError."""
        answer = await self._answer(answers)
        pages = await self._pages(*answer.texts) or await self._pages(self._wording.say(phrases.DONE))
        parts = [
            *(partial(self._send_page, page) for page in pages),
            *(partial(self._send_file, files, path) for files, path in answer.files),
        ]
        for send in parts[self._exchange.parts_sent :]:
            await send()

    async def _answer(self, answers: Answers) -> Answer:
        exchange = self._exchange
        if exchange.owner_id and exchange.run_id:
            return await self._streamed(
                partial(answers.of, exchange.owner_id, exchange.run_id, self._wording)
            )
        return Answer([exchange.notice or ""])

    async def _before_call(self) -> None:
        """Is awaited just before each call to the platform, and can end the delivery by raising."""

    async def _streamed(self, answer_of: Callable[[Draft], Coroutine[Any, Any, Answer]]) -> Answer:
        draft = Draft()
        answer = asyncio.create_task(answer_of(draft))
        try:
            while not (await asyncio.wait([answer], timeout=_DRAFT_SECONDS))[0]:
                if not self._exchange.parts_sent:
                    await self._show_draft(draft)
            return answer.result()
        finally:
            answer.cancel()

    async def _show_draft(self, draft: Draft) -> None:
        """Shows the draft if the rate limit allows it just now, so that finished answers come first."""
        action: Action = "edit" if self._exchange.reply_id else "send"
        if self._limiter.seconds_until_allowed(self._platform.rate_limits(self._to, action)):
            return
        page = (await self._pages(*draft.texts) or await self._pages(_WORKING))[-1]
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
            await self._apologise(self._wording.say(phrases.PART_NOT_SENT), error)

    async def _send_file(self, files: ThreadFiles, path: VirtualPath) -> None:
        name = path.parts[-1]
        try:
            content = await asyncio.to_thread(files.read, path, self._platform.max_file_bytes)
            await self._call(
                "send", partial(self._platform.send_file, self._to, name, content, part=self._part)
            )
        except (RejectedError, InvalidInputError, NotFoundError) as error:
            phrase = (
                phrases.FILE_TOO_LARGE_TO_SEND if error.code == "too_large_to_read" else phrases.FILE_NOT_SENT
            )
            size = spell_size(self._platform.max_file_bytes)
            await self._apologise(self._wording.say(phrase, name=name, size=size), error)

    async def _apologise(self, notice: str, error: Exception) -> None:
        logger.warning("Could not send a part of a reply to %s: %s", self._exchange.channel, error)
        pages = await self._pages(self._wording.with_details(notice, str(error)))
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
            if isinstance(error, ContentAuditError) and (masked := page.without_email_addresses()) != page:
                await self._put(masked, action, counts=counts)
                return
            logger.info("Trying plain text, since %s refused a message: %s", self._exchange.channel, error)
            await self._call(action, partial(request, page.plain, plain=True), counts=counts)

    async def _call(
        self, action: Action, request: Callable[[], Awaitable[str | None]], *, counts: bool = True
    ) -> None:
        async def call_and_note() -> None:
            await self._before_call()
            message_id = await request()
            if counts or message_id:
                changes: dict[str, Any] = (
                    {"parts_sent": self._part + 1} if counts else {"reply_id": message_id}
                )
                self._exchange = replace(self._exchange, **changes)
                await self._database.write(channels.update_exchange, self._exchange, **changes)

        await self._limiter.call(
            self._platform.rate_limits(self._to, action), lambda: _shielded(call_and_note())
        )

    @property
    def _part(self) -> int:
        return self._exchange.parts_sent

    async def _pages(self, *texts: str) -> list[Page]:
        return await asyncio.to_thread(paginate, texts, self._platform.dialect)


async def _shielded(step: Coroutine[Any, Any, None]) -> None:
    """Lets a step finish before a cancellation. A part that is sent but not noted would go twice."""
    task = asyncio.create_task(step)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
