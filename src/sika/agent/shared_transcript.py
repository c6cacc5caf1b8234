"""Picks from a transcript what a link to the chat may show, and makes a new transcript from that.

It takes what is known to be meant for a reader, and leaves all else. Reasoning, and any tool's arguments or
result, can repeat the user's memory, their other chats, a project's files or what their credentials opened.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from sika.agent.tools.lookup import meant
from sika.errors import InvalidInputError
from sika.storage.records import Json, SharedMessage
from sika.workspace import paths

_ANSWERED = "The user answered: "
# The first two are shown in a form of their own. That memory was changed is private too.
_NOT_STEPS = ("present_files", "ask_clarification", "remember")


def shared_messages(transcript: Sequence[Json]) -> list[SharedMessage]:
    """Takes messages as the index stores them. A client may have written any field, so each is checked."""
    shared: list[SharedMessage] = []
    for place, message in enumerate(transcript):
        for part in _parts_of(message, transcript[place + 1 :]):
            last = shared[-1] if shared else None
            if last and last.role == part.role == "assistant" and not (part.text or last.files):
                shared[-1] = replace(last, steps=last.steps + part.steps, files=part.files)
            elif part.text or part.attachments or part.steps or part.files:
                shared.append(part)
    return shared


def transcript_of(shared: Sequence[SharedMessage]) -> list[BaseMessage]:
    """Makes the messages with which a copy of the chat begins. Of the steps, only presenting is left."""
    transcript: list[BaseMessage] = []
    for message in shared:
        # Some providers refuse two replies in a row, which the steps between them kept apart.
        if message.role == "assistant" and transcript and isinstance(transcript[-1], AIMessage):
            message = replace(message, text=f"{transcript.pop().text}\n\n{message.text}".strip())
        if message.role == "user":
            attached = {"files": [{"filename": name} for name in message.attachments]}
            extra = attached if message.attachments else {}
            transcript.append(HumanMessage(message.text, id=message.id, additional_kwargs=extra))
        elif message.files:
            call = ToolCall(name="present_files", args={"filepaths": message.files}, id=uuid4().hex)
            done = f"The user now has {len(message.files)} file(s)."
            transcript += [
                AIMessage(message.text, id=message.id, tool_calls=[call]),
                ToolMessage(done, id=str(uuid4()), name=call["name"], tool_call_id=call["id"]),
            ]
        elif message.text:
            transcript.append(AIMessage(message.text, id=message.id))
    return transcript


def _parts_of(message: Json, later: Sequence[Json]) -> Iterator[SharedMessage]:
    id_, extra = message.get("id") or str(uuid4()), message.get("additional_kwargs") or {}
    if extra.get("hide_from_ui"):  # DeerFlow's mark on what only the model is to read
        return
    if message["type"] == "human":
        names = [file.get("filename") for file in _only(dict, extra.get("files"))]
        yield SharedMessage(id_, "user", _text_of(message), attachments=_only(str, names))
    elif message["type"] == "ai":
        results = [*takewhile(lambda other: other["type"] == "tool", later)]
        by_id = {result["tool_call_id"]: result for result in results if result.get("status") != "error"}
        calls = [meant(cast(ToolCall, call)) for call in message.get("tool_calls") or ()]
        done = [(call, by_id[call["id"]]) for call in calls if call["id"] in by_id]
        steps = [call["name"] for call, _ in done if call["name"] not in _NOT_STEPS]
        files = dict.fromkeys(path for call, result in done for path in _presented(call, result))
        yield SharedMessage(id_, "assistant", _text_of(message), steps=steps, files=[*files])
        following = "".join(map(_text_of, later[len(results) : len(results) + 1]))
        for call in calls:
            if call["name"] == "ask_clarification":
                yield from _clarified(call, by_id.get(call["id"]), following)


def _clarified(call: ToolCall, result: Json | None, following: str) -> Iterator[SharedMessage]:
    """Yields the agent's question and its answer. One that came as a message follows by itself."""
    yield SharedMessage(str(uuid4()), "assistant", str(call["args"].get("question", "")))
    said = _text_of(result) if result else ""
    if said.startswith(_ANSWERED) and (answer := said.removeprefix(_ANSWERED).strip()) != following:
        yield SharedMessage(str(uuid4()), "user", answer)


def _presented(call: ToolCall, result: Json) -> Iterator[str]:
    match call["name"], result:
        case "present_files", {"response_metadata": {"edited_args": {"filepaths": named}}}:
            pass
        case "present_files", _:
            named = call["args"].get("filepaths")
        case "task", {"artifact": {"files": named}}:
            pass
        case _:
            return
    for name in _only(str, named):
        with suppress(InvalidInputError):
            if (path := paths.parse(name)).is_inside(paths.OUTPUTS):
                yield str(path)


def _text_of(message: Json) -> str:
    content = message["content"]
    texts = (
        block if isinstance(block, str) else block.get("text") if block.get("type") == "text" else ""
        for block in (content if isinstance(content, list) else [content])
    )
    return "".join(_only(str, [*texts])).strip()


def _only(kind: type, items: object) -> list[Any]:
    return [item for item in items if isinstance(item, kind)] if isinstance(items, list) else []
