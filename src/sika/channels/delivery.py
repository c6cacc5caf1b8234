"""Turns a run into a chat reply, and sends it: as a draft while the run goes on, and then part by part."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.checkpoint.serde.types import INTERRUPT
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
from sika.runtime.threads.transcript import messages_in
from sika.storage import channels, messages, runs, threads
from sika.storage.channels import Exchange
from sika.storage.database import Database
from sika.storage.records import Json, Run, RunStatus
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.workspaces import Workspaces

logger = logging.getLogger(__name__)

_DRAFT_SECONDS = 0.7
_WORKING = "…"
_MAX_MESSAGES = 10_000

Draft = dict[str, str]
"""The text of each message that is streaming, by its id."""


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
    workspaces: Workspaces

    async def of(self, owner_id: str, run_id: str, wording: Wording, draft: Draft) -> Answer:
        """Waits for a run's stored answer, and keeps `draft` up to date meanwhile."""
        try:
            run = await self.database.read(runs.get, owner_id, None, run_id)
            if run.status.is_active:
                await self._follow(run, draft)
            return await self._answer(await self.follower.ended(run), wording)
        except NotFoundError:
            return Answer([wording.say(phrases.DELETED)])

    async def _follow(self, run: Run, draft: Draft) -> None:
        async for events in self.follower.events(run):
            for message in (event.data[0] for event in events if event.mode == "messages"):
                if message["type"] == "AIMessageChunk":
                    draft[message["id"]] = draft.get(message["id"], "") + _text_of(message)
                elif message["type"] == "remove":
                    draft.pop(message["id"], None)

    async def _answer(self, run: Run, wording: Wording) -> Answer:
        rows = await self.database.read(
            messages.page,
            run.owner_id,
            run.thread_id,
            run_id=run.run_id,
            before=None,
            after=None,
            limit=_MAX_MESSAGES,
        )
        added = [row.content for row in rows]
        replies = [message for message in added if message["type"] == "ai"]
        texts = [*map(_text_of, replies), *_memory_changes(added, wording)]
        if run.error:
            texts.append(wording.say(phrases.FAILED) * bool(run.attempt) + wording.failure(run.error))
            if run.is_unattended:
                texts.append(wording.say(phrases.CHANGE_IN_WEB_APP))
        elif run.status is RunStatus.INTERRUPTED:
            texts.append(wording.say(phrases.STOPPED))
        elif replies and replies[-1].get("response_metadata", {}).get("finish_reason") == "length":
            texts.append(wording.say(phrases.CUT_OFF))
        values = await self.states.values_after(run) if run.checkpoint_id else None
        if not isinstance(values, dict):
            return Answer(texts)
        if run.status is RunStatus.SUCCESS and (interrupts := values.get(INTERRUPT)):
            texts += await self._questions(run, interrupts, wording)
        files = self.workspaces.of(run.owner_id, run.thread_id)
        artifacts = await asyncio.to_thread(_artifacts, run, files, values, added)
        return Answer(texts, [(files, path) for path in artifacts])

    async def _questions(self, run: Run, interrupts: Sequence[Interrupt], wording: Wording) -> list[str]:
        if run.is_unattended:  # A reply in the chat would go to the conversation there, and not to this run.
            asked = await asyncio.to_thread(questions.asked, interrupts, wording)
            return [*asked, wording.say(phrases.ANSWER_IN_WEB_APP)]
        thread = await self.database.read(threads.get, run.owner_id, run.thread_id)
        outlasts_queue = self.states.source_of(thread).takes_input_as_answer
        return await asyncio.to_thread(
            questions.worded, interrupts, thread, wording, outlasts_queue=outlasts_queue
        )


def _text_of(message: Json) -> str:
    return str(AIMessage(message["content"]).text)


def _memory_changes(added: list[Json], wording: Wording) -> Iterator[str]:
    """Words each change to the memory, so that none is made unseen."""
    for message in added:
        if message["type"] == "tool" and message.get("name") == "remember":
            match message.get("artifact"):
                case {"memory": {"after": {"content": str(content)}}}:
                    yield wording.say(phrases.REMEMBERED, fact=content)
                case {"memory": {"before": {"content": str(content)}}}:
                    yield wording.say(phrases.FORGOTTEN, fact=content)


def _artifacts(run: Run, files: ThreadFiles, values: Json, added: list[Json]) -> list[VirtualPath]:
    """Finds the files that the run presented or changed. The state lists all of the thread's."""
    done = {m["tool_call_id"] for m in added if m["type"] == "tool" and m.get("status") != "error"}
    calls = [call for m in messages_in(values) if isinstance(m, AIMessage) for call in m.tool_calls]
    presented = {
        paths.parse(path)
        for call in calls
        if call["name"] == "present_files" and call["id"] in done
        for path in call["args"].get("filepaths", ())
    }
    found, started = [], (run.started_at or run.created_at).timestamp()
    for artifact in values.get("artifacts", ()):
        with suppress(InvalidInputError, NotFoundError):
            with files.open(path := paths.parse(str(artifact))) as file:
                is_changed = os.fstat(file.fileno()).st_mtime >= started
            if is_changed or path in presented:
                found.append(path)
    return found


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
        """Shows the draft if the rate limit allows it just now, so that finished answers come first."""
        action: Action = "edit" if self._exchange.reply_id else "send"
        if self._limiter.seconds_until_allowed(self._platform.rate_limits(self._to, action)):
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
