"""Sends the model a summary and the recent turns, once a thread is long. The transcript stays whole."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from sika.agent.asides import ask_aside, filled
from sika.agent.messages import last_human, shortened, with_content
from sika.agent.middleware.chain import Middleware, ModelHandler, ModelResult, Request, updating
from sika.agent.scope import run_options
from sika.agent.state import Summary, ThreadState
from sika.agent.tokens import TokenCounter, by_characters
from sika.config.middleware import Amount, SummarizationSettings
from sika.models.catalog import ModelCatalog
from sika.models.failures import ModelCallError

logger = logging.getLogger(__name__)

_PROMPT = """\
The conversation below is about to be replaced by your summary of it, and an assistant will carry on from \
that summary alone. Record what the user wants and every constraint they set, the decisions made, the facts \
and figures found, the exact paths of files, and what is still to do. Leave out whatever no longer matters. \
Reply with the summary only.

{messages}"""
_ASSUMED_WINDOW = 128_000
_SMALLEST_PIECE = 250
_SECONDS = 300


@dataclass(frozen=True)
class _View:
    """The transcript as the model gets it: a summary in place of the messages before `start`."""

    transcript: Sequence[AnyMessage]
    start: int
    summary: Summary | None

    @property
    def recent(self) -> Sequence[AnyMessage]:
        return self.transcript[self.start :]

    def messages(self) -> list[AnyMessage]:
        if self.summary is None:
            return [*self.transcript]
        # Standing instructions and the request in hand are never left to a summary.
        turn = last_human(self.transcript)
        pinned = [
            m
            for i, m in enumerate(self.transcript[: self.start])
            if i == turn or isinstance(m, SystemMessage)
        ]
        recap = HumanMessage(
            f"<summary_of_earlier_conversation>\n{self.summary['text']}\n</summary_of_earlier_conversation>"
        )
        return [recap, *pinned, *self.recent]


class Summarization(Middleware):
    def __init__(self, settings: SummarizationSettings, models: ModelCatalog, counter: TokenCounter) -> None:
        self._settings = settings
        self._models = models
        self._counter = counter

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        view = stored = _stored_view(request)
        window = self._models.context_window(self._models.choose(run_options())) or _ASSUMED_WINDOW
        max_tokens, max_messages = _limits(self._settings.trigger, window)
        size = sum(await self._counter.sizes(view.messages()))
        if size >= max_tokens or len(view.recent) >= max_messages:
            try:
                view = await self._compact(view, window, min(max_tokens, window) / 2, max_messages - 1)
            except ModelCallError as error:
                logger.warning("A thread could not be summarized, and is sent as it is. %s", error)
        sent = view.messages()
        if size >= window and sum(await self._counter.sizes(sent)) >= window:
            sent = _with_results_cut(sent, window // 2)
        try:
            response = await handler(request.override(messages=sent))
        except ModelCallError as error:
            if not error.is_overflow:
                raise
            # The window is smaller than we thought, and all we know is that this much does not fit.
            window = sum(await self._counter.sizes(sent))
            view = await self._compact(view, window, window / 4, math.inf)
            if (smaller := _with_results_cut(view.messages(), window // 4)) == sent:
                raise
            response = await handler(request.override(messages=smaller))
        return response if view is stored else updating(response, {"summary": view.summary})

    async def _compact(self, view: _View, window: int, max_tokens: float, max_messages: float) -> _View:
        keep_tokens, keep_messages = _limits([self._settings.keep], window)
        recent, sizes = view.recent, await self._counter.sizes(view.recent)
        cut = _first_kept(recent, sizes, min(keep_tokens, max_tokens), min(keep_messages, max_messages))
        if cut == 0:
            return view
        text = await self._summarize(view.summary["text"] if view.summary else "", recent[:cut], window // 2)
        return _View(view.transcript, view.start + cut, Summary(text=text, through=recent[cut - 1].id or ""))

    async def _summarize(self, summary: str, messages: Sequence[AnyMessage], room: int) -> str:
        """Takes as many calls as it needs to read everything, each adding to the summary so far."""
        name = self._settings.model_name or self._models.choose(run_options()).name
        own_window = self._models.context_window(self._models.choose({"model_name": name})) or _ASSUMED_WINDOW
        room, lines = (
            max(_SMALLEST_PIECE, min(room, own_window // 2)),
            [_as_text(message) for message in messages],
        )
        while lines:
            piece = _leading_lines(lines, room)
            earlier = [f"Summary of what came before:\n{summary}"] if summary else []
            prompt = filled(self._template(), messages="\n\n".join([*earlier, *piece]))
            try:
                reply = await ask_aside(self._models, name, prompt, _SECONDS)
            except ModelCallError as error:
                if not error.is_overflow or room <= _SMALLEST_PIECE:
                    raise
                room //= 2
                continue
            summary, lines = reply.text.strip(), lines[len(piece) :]
        return summary

    def _template(self) -> str:
        template = self._settings.summary_prompt or _PROMPT
        return template if "{messages}" in template else f"{template}\n\n{{messages}}"


def _stored_view(request: Request) -> _View:
    if summary := cast(ThreadState, request.state).get("summary"):
        for index in range(len(request.messages) - 1, -1, -1):
            if request.messages[index].id == summary["through"]:
                return _View(request.messages, index + 1, summary)
    return _View(request.messages, 0, None)


def _with_results_cut(messages: list[AnyMessage], tokens: int) -> list[AnyMessage]:
    """The last step is never summarized, and its results alone may be more than the model can take."""
    share = max(_SMALLEST_PIECE, tokens // max(1, sum(isinstance(m, ToolMessage) for m in messages)))
    return [
        with_content(
            m,
            f"{shortened(m.text, len(m.text) * share // size)}\n[Too long for you. Ask for a smaller part.]",
        )
        if isinstance(m, ToolMessage) and (size := by_characters(m.text)) > share
        else m
        for m in messages
    ]


def _limits(amounts: Sequence[Amount], window: int) -> tuple[float, float]:
    """The tightest of `amounts`, in tokens and in messages."""
    tokens = [a.value * (window if a.type == "fraction" else 1) for a in amounts if a.type != "messages"]
    return min(tokens, default=math.inf), min(
        (a.value for a in amounts if a.type == "messages"), default=math.inf
    )


def _first_kept(messages: Sequence[AnyMessage], sizes: Sequence[int], tokens: float, count: float) -> int:
    """Where the part that fits begins. It keeps the last step, and each call with its results."""
    cut, used = len(messages), 0
    for index in range(len(messages) - 1, -1, -1):
        used += sizes[index]
        if cut < len(messages) and (used > tokens or len(messages) - index > count):
            break
        if not isinstance(messages[index], ToolMessage):
            cut = index
    return cut


def _as_text(message: AnyMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return "\n".join(
        [f"{message.type}: {message.text}", *(f"calls {call['name']} with {call['args']}" for call in calls)]
    )


def _leading_lines(lines: Sequence[str], room: int) -> list[str]:
    piece, used = [], 0
    for line in lines:
        if (used := used + by_characters(line)) > room:
            break
        piece.append(line)
    return piece or [shortened(lines[0], len(lines[0]) * room // used)]
