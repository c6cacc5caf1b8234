"""Turns a chat completion's messages into a run, on the thread that they came from.

A client sends its whole history and no id. To keep a chat's workspace, each run is marked with a digest of
what the user had said until then. A history that was edited or regenerated finds an earlier run, and becomes
a branch. One that is not found begins a new thread, which is given all of it.
"""

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from langchain_core.messages import AIMessage, HumanMessage

from sika.api.dialects.agents import Agent, Agents, Attachment, Message, Prompt, decoded, name_for
from sika.api.schemas.openai import ChatMessage, ChatRequest, ContentPart
from sika.channels import questions
from sika.channels.wording import Wording
from sika.errors import ConflictError, InvalidInputError, NotFoundError
from sika.runtime import wire
from sika.services.replies import PARAGRAPH, Reply
from sika.storage.records import Json, Page, Run, RunStatus

# In metadata: the digest of the user's first message, and of all of theirs up to a run.
_FIRST, _SO_FAR = "first_message_digest", "history_digest"
_MAX_THREADS = 20
_MAX_RUNS = 100
_COMPARED_CHARACTERS = 200


@dataclass(frozen=True)
class _Match:
    """A reply that may be the one that a client last showed."""

    reply: Reply
    latest: Run  # of its thread
    seen: frozenset[str]  # the ids of its questions that the client has
    likeness: tuple[int, int]  # how many of its characters the client has, and how many in whole texts


async def start(agents: Agents, agent: Agent, body: ChatRequest) -> Run:
    messages = await asyncio.to_thread(_messages, body.messages)
    said = [message for message in messages if message.role != "system"]
    known = max((at + 1 for at, message in enumerate(said) if message.role == "assistant"), default=0)
    history, new = said[:known], said[known:]
    if not any(message.text.strip() or message.attachments for message in new):
        raise InvalidInputError("messages", "the last one has to be the user's, with some text or a file")
    digests = await asyncio.to_thread(list, _digests(agent, body, said))
    metadata = (body.metadata.model_extra or {}) | {_FIRST: digests[0], _SO_FAR: digests[-1]}
    prompt = Prompt(new, context=_context(agent, body, messages), metadata=metadata)

    if thread_id := body.metadata.thread_id:
        if await agents.sika.threads.find(agents.caller, thread_id):
            return await agents.start(agent, replace(prompt, thread_id=thread_id))
    elif history and (found := await _earlier(agents, digests[0], digests[known - 1], history[-1].text)):
        # Requests may share a history, and none is to wait for another or to see its answer.
        with suppress(ConflictError, NotFoundError):
            return await agents.start(agent, await _following(agents, prompt, found))
    return await agents.start(agent, replace(prompt, thread_id=thread_id, messages=_opening(agent, messages)))


async def _following(agents: Agents, prompt: Prompt, match: _Match) -> Prompt:
    """Addresses a prompt to the thread of a reply. A run that is being stopped there is waited for."""
    run = match.reply.run
    if match.latest.stop_reason:
        await agents.sika.follower.ended(match.latest)
    is_last = match.latest.run_id == run.run_id and await _is_on_show(agents, run)
    after = None if is_last else match.reply
    return replace(prompt, thread_id=run.thread_id, after=after, seen=match.seen, strategy="reject")


def _opening(agent: Agent, messages: Sequence[Message]) -> list[Message]:
    """The messages for a new thread. Providers refuse an empty one, which a stopped answer leaves."""
    kept = [each for each in messages if each.text.strip() or each.attachments]
    return [each for each in kept if not (agent.is_built_in and each.role == "system")]


async def _earlier(agents: Agents, first: str, so_far: str, shown: str) -> _Match | None:
    """Finds the reply that is most like what a client last showed. Among equals, a thread's latest wins."""
    sika, caller = agents.sika, agents.caller
    filters = dict.fromkeys(("ids", "status", "values", "query")) | {"metadata": {_FIRST: first}}
    candidates: list[tuple[Run, Run]] = []
    for thread in await sika.threads.search(caller, filters, Page("updated_at", True, _MAX_THREADS)):
        runs = await sika.runs.of_thread(
            caller, thread.thread_id, status=None, started=None, limit=_MAX_RUNS, offset=0
        )
        candidates += [(run, runs[0]) for run in runs if run.metadata.get(_SO_FAR) == so_far]
    matches = []
    for run, latest in sorted(candidates, key=lambda pair: pair[0] is not pair[1])[:_MAX_THREADS]:
        if not run.status.is_active or run.stop_reason:
            with suppress(NotFoundError):  # Another chat may be deleted meanwhile.
                reply = await sika.replies.of(run)
                matches.append(await asyncio.to_thread(_match, reply, latest, shown, agents.wording))
    return max(filter(None, matches), key=lambda match: match.likeness, default=None)


async def _is_on_show(agents: Agents, run: Run) -> bool:
    """Whether the thread still ends with this run. Someone may have switched to another branch."""
    page = await agents.sika.threads.messages(agents.caller, run.thread_id, None, None, None, 1)
    return all(row.run_id == run.run_id for row in page.rows)


def _match(reply: Reply, latest: Run, shown: str, wording: Wording) -> _Match | None:
    """Tells apart the replies to one message. Apps trim them and add to them, and a stop cuts them short."""
    theirs, texts = _plain(shown), _texts_of_turn(reply)
    asked = {found.id: _plain(" ".join(questions.asked([found], wording))) for found in reply.interrupts}
    seen = {id_: question for id_, question in asked.items() if question in theirs}
    last = texts[-1] if texts else ""
    is_cut_short = bool(theirs) and any(each.startswith(theirs) for each in (last, " ".join(texts)))
    is_unfinished = reply.run.status is not RunStatus.SUCCESS
    if not reply.run.checkpoint_id or not (
        seen or last[:_COMPARED_CHARACTERS] in theirs or is_cut_short or is_unfinished
    ):
        return None
    shared = sum(len(each) for each in (*texts, *seen.values()) if each in theirs)
    return _Match(reply, latest, frozenset(seen), (len(theirs) if is_cut_short else shared, shared))


def _texts_of_turn(reply: Reply) -> list[str]:
    """Reads them from the state, since a branch that is not on show has no messages in the index."""
    turn = takewhile(lambda each: not isinstance(each, HumanMessage), reversed(reply.transcript))
    return [text for each in turn if isinstance(each, AIMessage) and (text := _plain(each.text))][::-1]


def _plain(text: str) -> str:
    return " ".join(text.split())


def _digests(agent: Agent, body: ChatRequest, said: Sequence[Message]) -> Iterator[str]:
    """Yields, after each message, a digest of what the user has said so far."""
    digest = hashlib.sha256(wire.encode([agent.assistant.assistant_id, body.user, body.safety_identifier]))
    for message in said:
        if message.role == "user":
            files = [hashlib.sha256(each.content).hexdigest() for each in message.attachments]
            digest.update(wire.encode([message.text.strip(), files]))
        yield digest.hexdigest()[:32]


def _context(agent: Agent, body: ChatRequest, messages: Sequence[Message]) -> Json:
    """Makes the run's options. System messages and sampling add to those of a custom agent."""
    given = {"temperature": body.temperature, "max_tokens": body.max_completion_tokens or body.max_tokens}
    sampling = {name: value for name, value in given.items() if value is not None}
    effort = {"reasoning_effort": body.reasoning_effort} if body.reasoning_effort else {}
    if not agent.is_built_in:
        for name in (sampling | effort).keys() - ({"temperature"} if body.temperature == 1 else set()):
            raise InvalidInputError(name, "a hosted graph sets up its own models").coded(
                "unsupported_parameter"
            )
        return body.context
    own, context = agent.assistant.config.get("configurable", {}) | agent.assistant.context, effort
    if instructions := [message.text for message in messages if message.role == "system" and message.text]:
        context = context | {"soul": PARAGRAPH.join(filter(None, [own.get("soul"), *instructions]))}
    settings = {"model_settings": (own.get("model_settings") or {}) | sampling} if sampling else {}
    return context | settings | body.context


def _messages(given: Sequence[ChatMessage]) -> list[Message]:
    return [
        Message(
            "\n".join(part.text for part in message.content if part.type == "text"),
            [
                _attachment(part, f"messages[{at}].content[{place}]")
                for place, part in enumerate(message.content)
                if part.type in ("image_url", "file") and message.role == "user"
            ],
            "system" if message.role == "developer" else message.role,
        )
        for at, message in enumerate(given)
    ]


def _attachment(part: ContentPart, field: str) -> Attachment:
    name, data = None, ""
    if part.type == "file" and part.file:
        name, data = part.file.filename, part.file.file_data or ""
    elif part.image_url and part.image_url.url.startswith("data:"):
        data = part.image_url.url
    if not data:
        problem = (
            "send the content itself, as a base64 `data:` URL; Sika fetches no address and has no `file_id`"
        )
        raise InvalidInputError(field, problem).coded("unsupported_parameter")
    header, _, encoded = data.rpartition(",")
    return Attachment(
        name or name_for(header.removeprefix("data:").partition(";")[0]), decoded(encoded, field)
    )
