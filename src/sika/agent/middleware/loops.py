"""Stops a model that makes the same call over and over. Long work that gets somewhere is left alone."""

from collections.abc import Sequence
from itertools import takewhile

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from sika.agent.middleware.base import ContextSource, ModelHandler, ModelResult, Notice, Request
from sika.agent.state import ThreadState
from sika.config.middleware import LoopSettings

_STEPS_WATCHED = 20


def signature(call: ToolCall) -> bytes:
    arguments = {key: value for key, value in call["args"].items() if key != "description"}
    return repr((call["name"], sorted(arguments.items()))).encode(errors="replace")


class LoopGuard(ContextSource):
    def __init__(self, settings: LoopSettings) -> None:
        self._settings = settings

    async def notice(self, state: ThreadState, newest: AnyMessage) -> Notice | None:
        if (times := self._repeats(state["messages"])[1]) < self._settings.warn_threshold:
            return None
        return Notice(f"[You have made this same call {times} times. Try something else, or answer.]")

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        name, times = self._repeats(request.state["messages"])
        if times >= self._settings.hard_limit:
            explanation = (
                f"I stopped, because I made the same `{name}` call {times} times without getting further. "
                "The work so far is kept. Tell me how you would like to go on."
            )
            return ModelResponse([AIMessage(explanation, response_metadata={"finish_reason": "loop_capped"})])
        return await handler(request)

    def _repeats(self, transcript: Sequence[AnyMessage]) -> tuple[str, int]:
        return _repeats(transcript, max(_STEPS_WATCHED, self._settings.hard_limit))


def _repeats(transcript: Sequence[AnyMessage], steps_watched: int) -> tuple[str, int]:
    """Counts how often the latest step was taken: in a row, or at any recent point with the same results."""
    steps: list[tuple[list[bytes], list[object]]] = []
    name, results = "", []
    for message in reversed(transcript):
        if isinstance(message, ToolMessage):
            results.append(message.content)
        elif isinstance(message, AIMessage) and message.tool_calls and len(steps) < steps_watched:
            name = name or message.tool_calls[0]["name"]
            steps.append((sorted(map(signature, message.tool_calls)), [*results]))
            results = []
        else:
            break
    if not steps:
        return "", 0
    in_a_row = sum(1 for _ in takewhile(lambda step: step[0] == steps[0][0], steps))
    return name, max(in_a_row, steps.count(steps[0]))
