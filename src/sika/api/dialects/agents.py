"""Agents as the other protocols see them: a message with files goes in, and text with links comes out."""

import asyncio
import base64
import binascii
import io
import logging
import mimetypes
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal
from urllib.parse import quote
from uuid import uuid4

from starlette.requests import Request

from sika.agent.middleware.clarification import is_clarification
from sika.api.authentication import public_origin
from sika.api.dependencies import services_of
from sika.api.downloads import named_type
from sika.auth.principal import Principal
from sika.channels import phrases, questions
from sika.channels.commands import decision_in
from sika.channels.delivery import memory_changes
from sika.channels.wording import Wording, language_in
from sika.config.settings import MultitaskStrategy
from sika.errors import InvalidInputError, SikaError, TooLargeError
from sika.runtime import wire
from sika.runtime.runs.request import RunCommand, RunRequest, RunSpec
from sika.services.replies import PARAGRAPH, Delta, Draft, Reply
from sika.storage.records import (
    LEAD_GRAPH_ID,
    SYSTEM_OWNER,
    Assistant,
    Json,
    Page,
    Run,
    RunStatus,
    Visibility,
)
from sika.workspace.paths import VirtualPath, artifact_url

logger = logging.getLogger(__name__)

State = Literal["completed", "input_required", "failed", "canceled"]

# In a run's metadata: the dialect that started it.
DIALECT_KEY = "dialect"
# A history may bring as many files as this many messages could.
_FULL_MESSAGES = 10


@dataclass(frozen=True)
class Agent:
    name: str  # what finds it: its own name, or else its id
    assistant: Assistant
    input_schema: Json | None  # of a hosted graph that has one

    @property
    def takes_messages(self) -> bool:
        return self.input_schema is None or "messages" in self.input_schema.get("properties", ())

    @property
    def is_built_in(self) -> bool:
        return self.assistant.graph_id == LEAD_GRAPH_ID

    @property
    def description(self) -> str:
        return self.assistant.description or f"The agent {self.assistant.name}."


@dataclass(frozen=True)
class Attachment:
    name: str
    content: bytes


@dataclass(frozen=True)
class Message:
    text: str
    attachments: Sequence[Attachment] = ()
    role: Literal["system", "user", "assistant"] = "user"


@dataclass(frozen=True)
class Prompt:
    """What a caller sends. On a thread that waits for an answer, `data` or else the text is that answer."""

    messages: Sequence[Message]
    data: Any = None  # a hosted graph's input, beside any messages
    thread_id: str | None = None
    context: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    strategy: MultitaskStrategy = "enqueue"
    after: Reply | None = None  # an earlier reply, from which a new branch is to go on
    # If the thread was guessed: the ids of the questions that the caller has seen. It can decide no others.
    seen: frozenset[str] | None = None


@dataclass(frozen=True)
class Link:
    name: str
    url: str
    media_type: str


@dataclass(frozen=True)
class Result:
    reply: Reply
    state: State
    answer: str  # what the model wrote
    notes: str  # what Sika adds: changes to memory, and the questions that wait
    questions: list[Json]  # the interrupts, each with its `id` and `value`
    links: list[Link]

    @property
    def text(self) -> str:
        return PARAGRAPH.join(filter(None, [self.answer, self.notes]))

    @property
    def output(self) -> Any:
        """The final values of a graph that keeps no messages."""
        values = self.reply.values
        return None if isinstance(values, dict) and "messages" in values else wire.plain(values)


class Agents:
    """Finds and runs agents for the caller of one request."""

    def __init__(self, request: Request, dialect: str) -> None:
        self.sika = services_of(request.scope)
        self.caller: Principal = request.user
        self.origin = public_origin(request)
        language = request.headers.get("accept-language", "").partition(",")[0].partition(";")[0]
        self.wording = Wording(language_in(language), has_details=True)
        self._dialect = dialect

    async def every(self) -> list[Agent]:
        found = await self.sika.assistants.search(self.caller, {"graph_id": None}, Page("created_at"))
        namesakes, agents = Counter(each.name.lower() for each in found), []
        schemas: dict[str, Json | None] = {}
        for assistant in found:
            if assistant.graph_id not in schemas:
                schemas[assistant.graph_id] = await self._input_schema(assistant)
            is_clear = assistant.owner_id == SYSTEM_OWNER or namesakes[assistant.name.lower()] == 1
            name = assistant.name if is_clear else assistant.assistant_id
            agents.append(Agent(name, assistant, schemas[assistant.graph_id]))
        return agents

    async def get(self, name: str) -> Agent:
        assistant = await self.sika.assistants.runnable(self.caller, name)
        return Agent(name, assistant, await self._input_schema(assistant))

    async def start(self, agent: Agent, prompt: Prompt) -> Run:
        """Starts a run. A refused one leaves no new thread behind."""
        thread = await self.sika.threads.find(self.caller, prompt.thread_id) if prompt.thread_id else None
        waiting = _as_json(prompt.after) if prompt.after else questions.waiting_in(thread)
        request = RunRequest(
            context=prompt.context,
            checkpoint_id=prompt.after.run.checkpoint_id if prompt.after else None,
            stream_mode=["messages-tuple"],
            background=True,  # So that the web app can follow it.
        )
        spec = RunSpec(
            thread_id=prompt.thread_id or str(uuid4()),
            assistant_id=agent.assistant.assistant_id,
            request=request,
            metadata=prompt.metadata | {DIALECT_KEY: self._dialect},
            strategy=prompt.strategy,
            create_as=None if thread else Visibility.LISTED,
        )
        try:
            if (resume := _resume(prompt, waiting)) is not None:
                request.command = RunCommand(resume=resume)
            else:
                request.input = await self._input(agent, prompt, spec)
            return await self.sika.runs.start(self.caller, spec)
        except SikaError:
            if thread is None and any(message.attachments for message in prompt.messages):
                with suppress(SikaError):
                    await self.sika.threads.delete(self.caller, spec.thread_id)
            raise

    async def follow(self, run: Run, draft: Draft) -> AsyncIterator[list[Delta]]:
        async for events in self.sika.follower.events(run):
            if deltas := draft.add(events):
                yield deltas

    async def result(self, run: Run) -> Result:
        """Waits for a run to end."""
        reply = await self.sika.replies.of(run)
        notes = [*memory_changes(reply, self.wording)]
        notes += await asyncio.to_thread(questions.asked, reply.interrupts, self.wording)
        if any(questions.is_approval(found.value) for found in reply.interrupts):
            notes.append(self.wording.say(phrases.HOW_TO_DECIDE))
        return Result(
            reply,
            _state_of(reply),
            PARAGRAPH.join(reply.texts),
            PARAGRAPH.join(filter(None, notes)),
            _as_json(reply),
            [self._link(run.thread_id, path) for path in reply.files],
        )

    async def _input_schema(self, assistant: Assistant) -> Json | None:
        """A graph that cannot be built gives None. Its runs will say why."""
        if assistant.graph_id == LEAD_GRAPH_ID:
            return None
        try:
            return await self.sika.assistants.input_schema(self.caller, assistant)
        except Exception as error:
            logger.info("The graph %s has no schema: %s", assistant.graph_id, error)
            return None

    async def _input(self, agent: Agent, prompt: Prompt, spec: RunSpec) -> Any:
        if not agent.takes_messages:
            if prompt.data is None or any(message.attachments for message in prompt.messages):
                problem = f"'{agent.name}' takes no messages or files; send an object that fits its schema"
                raise InvalidInputError("input", problem)
            return prompt.data
        if not (prompt.messages or prompt.data) or not isinstance(prompt.data, dict | None):
            raise InvalidInputError("message", "send some text or a file")
        self._require_within_limits(agent, prompt.messages)
        messages = [await self._message(agent, message, spec) for message in prompt.messages]
        return (prompt.data or {}) | ({"messages": messages} if messages else {})

    async def _message(self, agent: Agent, message: Message, spec: RunSpec) -> Json:
        """The built-in agent gets files in its workspace, and a hosted graph as content blocks."""
        made: Json = {"role": message.role, "content": message.text, "id": str(uuid4())}
        if not message.attachments:
            return made
        if not agent.is_built_in:
            text = [{"type": "text", "text": message.text}] if message.text else []
            return made | {"content": text + await asyncio.to_thread(_blocks, message.attachments)}

        async def receive() -> list[tuple[str, BinaryIO]]:
            return [(each.name, io.BytesIO(each.content)) for each in message.attachments]

        stored = await self.sika.files.upload(
            self.caller, spec.thread_id, receive, metadata=dict(spec.metadata), as_drafts=True
        )
        files = [{"filename": upload.name, "size": upload.size, "draft": True} for upload, _ in stored]
        content = message.text or ", ".join(upload.name for upload, _ in stored)
        return made | {"content": content, "additional_kwargs": {"files": files}}

    def _require_within_limits(self, agent: Agent, messages: Sequence[Message]) -> None:
        """Checks all files before any is stored. The limits are for each message of a history."""
        limits = self.sika.config.settings.middleware.uploads
        each_sizes = [[len(file.content) for file in each.attachments] for each in messages]
        if not (agent.is_built_in and any(each_sizes)):
            return
        if not limits.enabled:
            raise InvalidInputError("files", "uploads are off (uploads.enabled)").coded("uploads_disabled")
        for sizes in filter(None, each_sizes):
            amounts = {"max_files": len(sizes), "max_file_size": max(sizes), "max_total_size": sum(sizes)}
            for key, amount in amounts.items():
                if amount > (limit := getattr(limits, key)):
                    raise TooLargeError(f"files: over the limit of {limit} (uploads.{key})")
        if sum(map(len, each_sizes)) > (limit := _FULL_MESSAGES * limits.max_files):
            raise TooLargeError(
                f"files: over the limit of {limit} in all messages ({_FULL_MESSAGES} times uploads.max_files)"
            )

    def _link(self, thread_id: str, path: VirtualPath) -> Link:
        name, token = path.parts[-1], self.sika.downloads.token_for(self.caller, thread_id, path)
        signed = f"/api/downloads/{quote(name, safe='')}?token={token}"
        url = self.origin + (signed if token else artifact_url(f"threads/{thread_id}", path))
        return Link(name, url, media_type_of(name))


def media_type_of(name: str) -> str:
    return named_type(name) or "application/octet-stream"


def decoded(encoded: str, field: str) -> bytes:
    """Reads base64, also with the line breaks that the `base64` command writes."""
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except (binascii.Error, ValueError):
        raise InvalidInputError(field, "expected base64") from None


def name_for(media_type: str) -> str:
    """Names a file that came with only its type."""
    return ("image" if media_type.startswith("image/") else "file") + (
        mimetypes.guess_extension(media_type) or ""
    )


def _resume(prompt: Prompt, waiting: Sequence[Json]) -> Any:
    """Gives the `resume` that a prompt amounts to. The built-in agent reads a plain answer by itself."""
    if not waiting:
        return None
    if prompt.data is not None:
        is_addressed = isinstance(prompt.data, dict) and prompt.data.keys() & {each["id"] for each in waiting}
        return prompt.data if is_addressed or len(waiting) > 1 else {waiting[0]["id"]: prompt.data}
    if any(message.attachments for message in prompt.messages):
        return None
    text = PARAGRAPH.join(message.text for message in prompt.messages)
    if prompt.after and all(is_clarification(each["value"]) for each in waiting):
        return {each["id"]: text for each in waiting}  # It does that only for the thread's latest question.
    has_seen_all = prompt.seen is None or prompt.seen >= {each["id"] for each in waiting}
    decision = decision_in(text) if has_seen_all else None
    return questions.decisions(waiting, decision) or questions.answers(waiting, text) or None


def _as_json(reply: Reply) -> list[Json]:
    return [{"id": found.id, "value": wire.plain(found.value)} for found in reply.interrupts]


def _state_of(reply: Reply) -> State:
    if reply.run.stop_reason and reply.run.stop_reason.by_user:
        return "canceled"
    if reply.run.status is not RunStatus.SUCCESS:
        return "failed"
    return "input_required" if reply.interrupts else "completed"


def _blocks(attachments: Sequence[Attachment]) -> list[Json]:
    return [
        {
            "type": "image" if (media_type := media_type_of(each.name)).startswith("image/") else "file",
            "base64": base64.b64encode(each.content).decode(),
            "mime_type": media_type,
            "extras": {"filename": each.name},
        }
        for each in attachments
    ]
