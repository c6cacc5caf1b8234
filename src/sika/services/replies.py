"""What a run has to say, for the front ends that show a reply and not a graph's state."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.types import Interrupt

from sika.errors import InvalidInputError, NotFoundError
from sika.runtime.streaming.events import Event
from sika.runtime.streaming.follower import RunFollower
from sika.runtime.threads.state import ThreadStates
from sika.runtime.threads.transcript import messages_in
from sika.storage import messages
from sika.storage.database import Database
from sika.storage.records import Json, Run, RunStatus
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.workspaces import Workspaces

PARAGRAPH = "\n\n"
_MAX_MESSAGES = 10_000


@dataclass(frozen=True)
class Reply:
    run: Run  # as it ended
    messages: list[Json]  # that the run added after its input, if they are in the branch on show
    values: Any  # None if the run wrote no state
    interrupts: Sequence[Interrupt]
    files: list[VirtualPath]  # that the run presented or changed

    @property
    def texts(self) -> list[str]:
        return [text for message in self._by_model if (text := _text_of(message))]

    @property
    def transcript(self) -> list[BaseMessage]:
        """All of the thread's messages, as the run left them."""
        return messages_in(self.values)

    @property
    def reasoning(self) -> str:
        return PARAGRAPH.join(filter(None, map(_reasoning_of, self._by_model)))

    @property
    def is_cut_off(self) -> bool:
        last = self._by_model[-1] if self._by_model else {}
        return bool(last.get("response_metadata", {}).get("finish_reason") == "length")

    @property
    def _by_model(self) -> list[Json]:
        return [message for message in self.messages if message["type"] == "ai"]


@dataclass(frozen=True)
class ReplyService:
    """It trusts the run that it is given, since only an authorized call to another service gives one."""

    _database: Database
    _follower: RunFollower
    _states: ThreadStates
    _workspaces: Workspaces

    async def of(self, run: Run) -> Reply:
        """Waits for a run to end, and reads its reply as it is stored."""
        run = await self._follower.ended(run)
        rows = await self._database.read(
            messages.page,
            run.owner_id,
            run.thread_id,
            run_id=run.run_id,
            before=None,
            after=None,
            limit=_MAX_MESSAGES,
        )
        given = _input_ids(run)
        added = [row.content for row in await self._states.with_results(rows) if row.message_id not in given]
        values = await self._states.values_after(run) if run.checkpoint_id else None
        if not isinstance(values, dict):
            return Reply(run, added, values, (), [])
        interrupts = values.pop(INTERRUPT, ())
        files = await asyncio.to_thread(_artifacts, run, self.files_of(run), values, added)
        return Reply(run, added, values, interrupts if run.status is RunStatus.SUCCESS else (), files)

    def files_of(self, run: Run) -> ThreadFiles:
        return self._workspaces.of(run.owner_id, run.thread_id)


@dataclass(frozen=True)
class Delta:
    """A change to a draft. A `step` names a tool. With `retraction`, the text is all that still holds."""

    kind: Literal["text", "reasoning", "step", "retraction"]
    text: str


class Draft:
    """A reply as far as it has been streamed. The stored one may differ, as after a gap in the events."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[str]] = {}  # by the id of their message
        self._has_gap = False
        self._told: str | None = None  # once two messages were written at the same time

    @property
    def told(self) -> str:
        """The text that the deltas add up to. They stop where messages interleave, which would mix them."""
        return PARAGRAPH.join(self.texts) if self._told is None else self._told

    @property
    def texts(self) -> list[str]:
        return ["".join(pieces) for pieces in self._pieces.values()]

    def add(self, events: Sequence[Event]) -> list[Delta]:
        deltas: list[Delta] = []
        for event in events:
            self._has_gap = self._has_gap or event.mode == "gap"
            if event.mode == "messages" and not self._has_gap:
                deltas += self._deltas(event.data[0])
        return deltas

    def _deltas(self, message: Json) -> Iterator[Delta]:
        if message["type"] == "remove" and self._pieces.pop(message["id"], None) and self._told is None:
            yield Delta("retraction", self.told)
        if message["type"] not in ("ai", "AIMessageChunk"):
            return
        if reasoning := _reasoning_of(message):
            yield Delta("reasoning", reasoning)
        if text := _text_of(message):
            follows_another = bool(self._pieces) and message["id"] not in self._pieces
            if message["id"] in self._pieces and message["id"] != next(reversed(self._pieces)):
                self._told = self.told
            self._pieces.setdefault(message["id"], []).append(text)
            if self._told is None:
                yield Delta("text", PARAGRAPH * follows_another + text)
        for call in message.get("tool_call_chunks") or message.get("tool_calls") or ():
            if call["name"]:
                yield Delta("step", call["name"])


def _text_of(message: Json) -> str:
    content = message["content"]
    return content if isinstance(content, str) else str(AIMessage(content).text)


def _reasoning_of(message: Json) -> str:
    if isinstance(message["content"], str):
        return str(message.get("additional_kwargs", {}).get("reasoning_content") or "")
    parts = {key: message.get(key, {}) for key in ("additional_kwargs", "response_metadata")}
    blocks = AIMessage(message["content"], **parts).content_blocks
    return "".join(block.get("reasoning", "") for block in blocks if block["type"] == "reasoning")


def _input_ids(run: Run) -> set[str]:
    match run.kwargs.get("input"):
        case {"messages": list(given)}:
            return {str(message.get("id")) for message in given if isinstance(message, dict)}
    return set()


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
