"""What a run has to say in a chat: its text so far, and in the end its whole answer."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage

from sika.channels import questions
from sika.channels.markdown import literal
from sika.errors import InvalidInputError, NotFoundError
from sika.runtime.following import RunFollower
from sika.runtime.states import ThreadStates
from sika.runtime.transcript import messages_in
from sika.storage import messages, runs, threads
from sika.storage.database import Database
from sika.storage.records import Json, Run, RunStatus
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.workspaces import Workspaces

_MAX_MESSAGES = 10_000

Draft = dict[str, str]
"""The text of each message that is streaming, by its id."""


@dataclass(frozen=True)
class Answer:
    texts: list[str]  # in Markdown
    files: list[tuple[ThreadFiles, VirtualPath]] = field(default_factory=list)


@dataclass(frozen=True)
class Answers:
    database: Database
    follower: RunFollower
    states: ThreadStates
    workspaces: Workspaces

    async def of(self, owner_id: str, run_id: str, draft: Draft) -> Answer:
        """Keeps `draft` up to date until the run ends. The answer itself is read from what was stored."""
        try:
            run = await self.database.read(runs.get, owner_id, None, run_id)
            if run.status.is_active:
                await self._follow(run, draft)
            return await self._answer(await self.follower.ended(run))
        except NotFoundError:
            return Answer(["This conversation was deleted."])

    async def _follow(self, run: Run, draft: Draft) -> None:
        async for events in self.follower.events(run):
            for message in (event.data[0] for event in events if event.mode == "messages"):
                if message["type"] == "AIMessageChunk":
                    draft[message["id"]] = draft.get(message["id"], "") + _text_of(message)
                elif message["type"] == "remove":
                    draft.pop(message["id"], None)

    async def _answer(self, run: Run) -> Answer:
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
        texts = [*map(_text_of, replies)]
        if run.error:
            texts.append(f"That failed. {literal(run.error['message'])}")
        elif run.status is RunStatus.INTERRUPTED:
            texts.append("Stopped.")
        elif replies and replies[-1].get("response_metadata", {}).get("finish_reason") == "length":
            texts.append("That was cut off at the model's limit.")
        values = await self.states.values_after(run) if run.checkpoint_id else None
        if not isinstance(values, dict):
            return Answer(texts)
        if run.status is RunStatus.SUCCESS and (interrupts := values.get("__interrupt__")):
            thread = await self.database.read(threads.get, run.owner_id, run.thread_id)
            texts += questions.worded(interrupts, thread)
        files = self.workspaces.of(run.owner_id, run.thread_id)
        artifacts = await asyncio.to_thread(_artifacts, run, files, values, added)
        return Answer(texts, [(files, path) for path in artifacts])


def _text_of(message: Json) -> str:
    return str(AIMessage(message["content"]).text)


def _artifacts(run: Run, files: ThreadFiles, values: Json, added: list[Json]) -> list[VirtualPath]:
    """Those that the run presented or changed. The state lists all of the thread's."""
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
