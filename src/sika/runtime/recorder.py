"""Writes a graph's stream into the run's log, and remembers what is needed to end the run."""

from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, RemoveMessage
from langgraph.types import Interrupt

from sika.runtime import transcript, wire
from sika.runtime.bridge import RunLog
from sika.runtime.request import RunRequest
from sika.storage.records import Run, RunStatus

INTERRUPT = "__interrupt__"

_ALWAYS_WATCHED = {"values", "updates", "messages"}


def event_name(stream_mode: str) -> str:
    """The API's `messages-tuple` mode is the library's `messages` mode, and its events go by that name."""
    return "messages" if stream_mode == "messages-tuple" else stream_mode


class Recorder:
    def __init__(self, log: RunLog, request: RunRequest, title: str | None) -> None:
        self._title = title
        self._log = log
        self._recorded = {event_name(mode) for mode in request.recorded_modes}
        self.modes = list(self._recorded | _ALWAYS_WATCHED)
        self.values: Any = None
        self.paused = False
        self._interrupts: list[Interrupt] = []
        # For each message that has streamed but is not yet in the state: its node and its chunks.
        self._unfinished: dict[str | None, tuple[str, list[AIMessageChunk]]] = {}

    def record(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        if not namespace:
            self._watch(mode, data)
            if mode in ("values", "updates") and isinstance(data, dict) and INTERRUPT in data:
                return  # A client may answer at once, so this waits until the pause is stored.
        self._write(namespace, mode, data)

    def announce_pause(self, run: Run) -> None:
        if self.paused and run.status is RunStatus.SUCCESS:
            pause = {INTERRUPT: self._interrupts}
            self._write((), "updates", pause)
            if self._interrupts:
                self._write((), "values", self.values | pause if isinstance(self.values, dict) else pause)

    def _write(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        if mode not in self._recorded:
            return
        if mode == "values" and not namespace:
            data = transcript.with_title(data, self._title)
        elif mode == "checkpoints":
            data = wire.checkpoint_event(data)
        elif mode == "debug" and data["type"] == "checkpoint":
            data = data | {"payload": wire.checkpoint_event(data["payload"])}
        self._log.append(mode, data, namespace)

    def unfinished_answers(self, values: Any) -> list[tuple[str, AIMessage]]:
        """The text that a client may have seen and that `values` lacks, each with the node that made it."""
        stored = {message.id for message in transcript.messages_in(values)}
        answers = []
        for message_id, (node, chunks) in self._unfinished.items():
            text = "".join(chunk.text for chunk in chunks)
            if text and message_id not in stored:
                reasoning = "".join(chunk.additional_kwargs.get("reasoning_content", "") for chunk in chunks)
                extras = {"reasoning_content": reasoning} if reasoning else {}
                stopped = {"finish_reason": "stopped"}
                answers.append(
                    (
                        node,
                        AIMessage(text, id=message_id, additional_kwargs=extras, response_metadata=stopped),
                    )
                )
        return answers

    def _watch(self, mode: str, data: Any) -> None:
        if mode == "messages":
            chunk, metadata = data
            if isinstance(chunk, AIMessageChunk):
                self._unfinished.setdefault(chunk.id, (metadata["langgraph_node"], []))[1].append(chunk)
            elif isinstance(chunk, RemoveMessage):
                self._unfinished.pop(chunk.id, None)
        elif mode == "values":
            self.values = data
            self._unfinished.clear()
        elif mode == "updates" and INTERRUPT in data:
            self.paused = True
            self._interrupts += data[INTERRUPT]
