"""Turns a run's events into replies and steps on the screen, each shown once."""

from collections.abc import Iterable, Iterator
from typing import Any

from langgraph_sdk.schema import StreamPart

from sika.cli.chat.messages import Message, messages_in
from sika.cli.chat.screen import Screen
from sika.cli.chat.server import Json
from sika.cli.chat.text import as_text

_ACTIVITIES = {
    "waiting": "Waiting for the model",
    "retrying": "The model failed. Trying again",
    "compacting": "Summarizing the chat so far",
}
# The argument that says most about a call is the first of these that it has.
_MAIN_ARGUMENTS = ("command", "description", "pattern", "path", "query", "url", "question", "prompt")


class Transcript:
    """Follows one run. Tokens are a preview: the whole message that follows them has the last word."""

    def __init__(self, screen: Screen, earlier: list[Message]) -> None:
        self.status = ""  # of the run, once it has ended
        self.error: Json | None = None
        self.presented: list[str] = []
        self._screen = screen
        self._shown = {message.id for message in earlier}
        self._calls = {call["id"]: call for message in earlier for call in message.calls}
        self._running: dict[str, Json] = {}
        self._streamed: dict[str, list[str]] = {}
        self._streaming: str | None = None
        # Replies that stream at the same time take turns: the others are shown whole, afterwards.
        self._passed_over: set[str] = set()
        self._queued: list[Message] = []

    def take(self, event: StreamPart) -> None:
        data: Any = event.data
        match event.event, data:
            case "messages", [{"type": "AIMessageChunk"} as chunk, _]:
                self._take_chunk(Message.of(chunk))
            case "messages", [{"type": "remove", "id": id_}, _] if id_ == self._streaming:
                self._withdraw()
            case "updates", dict():
                self.show(_written(data))
            case "values", _:
                self.show(messages_in(data))
            case "custom", {"type": "model_status", "status": str(status)} if status in _ACTIVITIES:
                self._screen.activity = _ACTIVITIES[status]
            case "metadata" | "gap", _:
                # After a restart the step begins again, and after a gap its text would have a hole.
                self._withdraw()
            case "error", _:
                self.error = data
            case "end", {"status": status}:
                self.status = status

    def show(self, messages: Iterable[Message]) -> None:
        """Shows those of the agent's messages that are new."""
        for message in messages:
            if message.id in self._shown or message.is_hidden:
                continue
            if self._streaming not in (None, message.id):
                self._queued.append(message)
            elif message.role == "ai":
                self._show_reply(message)
            elif message.role == "tool":
                self._show_result(message)

    def finish(self, stored: list[Message]) -> None:
        """Shows whatever the stream has left out of the messages that were stored."""
        self.show(stored)
        self._end_reply()

    def _take_chunk(self, chunk: Message) -> None:
        if chunk.id in self._shown or chunk.id in self._passed_over:
            return
        if chunk.text:
            if self._streaming not in (None, chunk.id):
                self._passed_over.add(chunk.id)
                return
            self._streaming = chunk.id
            self._streamed.setdefault(chunk.id, []).append(chunk.text)
            self._screen.add_to_reply(chunk.text)
        elif (chunk.raw.get("additional_kwargs") or {}).get("reasoning_content"):
            self._screen.activity = "Thinking"
        if chunk.raw.get("chunk_position") == "last" and chunk.id == self._streaming:
            self._end_reply()

    def _show_reply(self, message: Message) -> None:
        self._shown.add(message.id)
        streamed = "".join(self._streamed.pop(message.id, ()))
        if not message.text.startswith(streamed):
            self._screen.withdraw_reply(has_ended=self._streaming is None)
            streamed = ""
        self._screen.add_to_reply(message.text[len(streamed) :])
        if message.calls and not self._screen.streams:
            self._screen.markdown(message.text)
        calls = {call["id"]: call for call in message.calls}
        self._calls |= calls
        self._running |= calls
        self._end_reply()
        self._show_running()

    def _show_result(self, result: Message) -> None:
        self._shown.add(result.id)
        call_id, details = result.raw.get("tool_call_id", ""), result.raw.get("response_metadata") or {}
        call = self._calls.get(call_id, {"name": result.raw.get("name") or "tool", "args": {}})
        args: Json = details["edited_args"] if "edited_args" in details else call["args"]
        self._running.pop(call_id, None)
        self._show_running()
        if outcome := details.get("outcome"):
            self._screen.step("✗", "red", f"{call['name']} ({outcome})", _summary(args))
        elif result.raw.get("status") == "error":
            self._screen.step("✗", "red", call["name"], result.text[:500])
        else:
            self._screen.step("✓", "green", call["name"], _summary(args))
            if call["name"] == "present_files":
                self.presented += args.get("filepaths", [])

    def _show_running(self) -> None:
        self._screen.activity = ", ".join(
            f"{c['name']} {_summary(c['args'])}" for c in self._running.values()
        )

    def _withdraw(self) -> None:
        if self._streaming:
            del self._streamed[self._streaming]
            self._passed_over.add(self._streaming)
            self._screen.withdraw_reply()
            self._end_reply()

    def _end_reply(self) -> None:
        self._screen.end_reply()
        self._streaming, queued, self._queued = None, self._queued, []
        self.show(queued)


def _written(updates: Json) -> Iterator[Message]:
    """Finds the messages that nodes wrote. One with no id yet is shown from the state, at the end."""
    for update in updates.values():
        for part in update if isinstance(update, list) else [update]:
            yield from (message for message in messages_in(part) if message.raw.get("id"))


def _summary(args: Json) -> str:
    main = next((args[name] for name in _MAIN_ARGUMENTS if args.get(name)), None)
    if main is None and len(args) == 1:
        (main,) = args.values()
    if isinstance(main, list):
        main = ", ".join(map(as_text, main))
    return as_text(main or args or "")[:500]
