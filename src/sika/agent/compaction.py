"""Replaces the older part of a long thread by a summary, for the model alone. The transcript stays whole."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from sika.agent import model_call
from sika.agent.auxiliary import auxiliary_call, filled
from sika.agent.messages import joined, last_human, shortened, with_content
from sika.agent.middleware.base import Attachment
from sika.agent.middleware.view_image import viewed_image
from sika.agent.state import Summary
from sika.config.middleware import Amount, SummarizationSettings
from sika.models import tokens
from sika.models.catalog import ModelCatalog
from sika.models.failures import ModelCallError
from sika.models.model import Model
from sika.models.tokens import by_characters

logger = logging.getLogger(__name__)

_WARM_UP_SECONDS = 5
_PROMPT = """\
The conversation below is about to be replaced by your summary of it, and an assistant will carry on from \
that summary alone. Record what the user wants and every constraint they set, the decisions made, the facts \
and figures found, the exact paths of files, and what is still to do. Leave out whatever no longer matters. \
Reply with the summary only.

{messages}"""
# What messages get of a window, however much the system prompt and the tools take.
_LEAST_ROOM = 1000
_SMALLEST_PIECE = 250
_SECONDS = 300


@dataclass(frozen=True)
class View:
    """The transcript as the model gets it: with notices, and with a summary in place of its older part."""

    transcript: Sequence[AnyMessage]
    summary: Summary | None
    start: int  # the first message that the summary does not stand for
    notices: Mapping[str, str]  # by message id
    cuts: Mapping[str, int]  # by message id: the characters that a tool's result is cut to
    attachments: Mapping[int, Sequence[Attachment]]  # by position

    @property
    def recent(self) -> list[AnyMessage]:
        # Most messages go as they are, and a long thread has many.
        if not (self.notices or self.cuts or self.attachments):
            return [*self.transcript[self.start :]]
        return [self._as_sent(index) for index in range(self.start, len(self.transcript))]

    def messages(self) -> list[AnyMessage]:
        if self.summary is None:
            return self.recent
        is_short = self.summary.get("shortens_attachments")
        parts = [
            f"<summary_of_earlier_conversation>\n{self.summary['text']}\n</summary_of_earlier_conversation>",
            self.summary.get("recap"),
            *(found.reference if is_short else found.text for found in self.earlier_attachments),
        ]
        return [HumanMessage("\n\n".join(filter(None, parts))), *self.pinned, *self.recent]

    @property
    def pinned(self) -> list[AnyMessage]:
        """Standing instructions and the request in hand, which are not left to a summary."""
        if self.summary is None or self.summary.get("replaces_all"):
            return []
        request, earlier = self.summary.get("pinned", self.request_id), self.transcript[: self.start]
        return [m for m in earlier if (request and m.id == request) or isinstance(m, SystemMessage)]

    @property
    def request_id(self) -> str | None:
        """The id of the user's latest message, if the summary covers it."""
        turn = last_human(self.transcript)
        return self.transcript[turn].id if turn is not None and turn < self.start else None

    @property
    def earlier_attachments(self) -> list[Attachment]:
        return [found for index, each in self.attachments.items() if index < self.start for found in each]

    def _as_sent(self, index: int) -> AnyMessage:
        message = self.transcript[index]
        if limit := self.cuts.get(message.id or ""):
            cut = f"{shortened(message.text, limit)}\n[Too long for you. Ask for a smaller part.]"
            message = with_content(message, cut)
        attached = (found.text for found in self.attachments.get(index, ()))
        added = "\n\n".join(filter(None, [self.notices.get(message.id or ""), *attached]))
        if not added:
            return message
        # The user's own words come last, as the thing to answer.
        parts = (message.content, added) if isinstance(message, ToolMessage) else (added, message.content)
        return with_content(message, joined(*parts))


def start_after(summary: Summary | None, transcript: Sequence[AnyMessage]) -> int:
    """Finds the first message after a summary. 0 if there is none, or if its last message was removed."""
    positions = range(len(transcript) - 1, -1, -1) if summary else ()
    return next((i + 1 for i in positions if summary and transcript[i].id == summary["through"]), 0)


class TokenCounter:
    """Counts the tokens of messages in the way that the config chooses, to tell when a thread is long."""

    def __init__(self, method: str) -> None:
        self._count: Callable[[str], int] = tokens.by_characters
        self._warming: threading.Thread | None = None
        self._patience_ends = time.monotonic() + _WARM_UP_SECONDS
        if method == "tiktoken":
            # It downloads its vocabulary, which may hang. A daemon OS thread holds up neither start nor exit.
            self._warming = threading.Thread(target=self._load_tiktoken, daemon=True)
            self._warming.start()

    async def sizes(self, messages: Sequence[AnyMessage], *, at_most: bool = False) -> list[int]:
        """Counts each message. `at_most` estimates high, for a provider that cuts long prompts unasked."""
        if at_most or self._warming is None:
            return _sizes(messages, tokens.at_most if at_most else self._count)
        await asyncio.to_thread(self._warming.join, max(0, self._patience_ends - time.monotonic()))
        return await asyncio.to_thread(_sizes, messages, self._count)

    def _load_tiktoken(self) -> None:
        try:
            import tiktoken

            encoding = tiktoken.get_encoding("o200k_base")
        except Exception as error:
            logger.warning(
                "tiktoken could not be loaded, so tokens are counted by characters: %s", type(error).__name__
            )
        else:
            self._count = lambda text: len(encoding.encode_ordinary(text))


def _sizes(messages: Sequence[AnyMessage], count: Callable[[str], int]) -> list[int]:
    """Counts each message, with any image that is added to the request later."""
    return [tokens.of_message(m, count) + (tokens.PER_IMAGE if viewed_image(m) else 0) for m in messages]


@dataclass(frozen=True)
class Compactor:
    """Makes the transcript fit for one call to one model."""

    _settings: SummarizationSettings
    _models: ModelCatalog
    _counter: TokenCounter
    _model: Model

    async def fitted(self, view: View, fixed: int) -> View:
        """Summarizes the view if it is time to. `fixed` is the size of the prompt and the tools."""
        room = max(self._model.window - fixed, min(self._model.window, _LEAST_ROOM))
        max_tokens, max_messages = _limits(self._settings.trigger, room)
        size = sum(await self._sizes(view.messages()))
        if size >= max_tokens or len(view.transcript) - view.start >= max_messages:
            try:
                view = await self._compact(view, room, min(max_tokens, room) / 2, max_messages - 1)
            except ModelCallError as error:
                logger.warning("A thread could not be summarized, and is sent as it is. %s", error.details)
        if size >= room and sum(await self._sizes(view.messages())) >= room:
            return await self._with_results_cut(view, room // 2)
        return view

    async def shrunk(self, view: View) -> View:
        """Makes a view smaller that the provider found too long, without saying by how much."""
        size = sum(await self._sizes(view.messages()))
        return await self._with_results_cut(await self._compact(view, size, size / 4, math.inf), size // 4)

    async def _sizes(self, messages: Sequence[AnyMessage]) -> list[int]:
        return await self._counter.sizes(messages, at_most=self._model.provider.cuts_long_prompts)

    async def _with_results_cut(self, view: View, tokens: int) -> View:
        """Cuts tool results. The last step is never summarized, and may be too much by itself."""
        results = [message for message in view.transcript[view.start :] if isinstance(message, ToolMessage)]
        share = max(_SMALLEST_PIECE, tokens // max(1, len(results)))
        cuts = {
            result.id: min(len(result.text) * share // size, view.cuts.get(result.id, len(result.text)))
            for result, size in zip(results, await self._sizes(results), strict=True)
            if result.id and size > share and not viewed_image(result)
        }
        return replace(view, cuts={**view.cuts, **cuts})

    async def _compact(self, view: View, room: int, max_tokens: float, max_messages: float) -> View:
        keep_tokens, keep_messages = _limits([self._settings.keep], room)
        recent, summary = view.recent, view.summary
        sizes = await self._sizes(recent)
        if cut := _first_kept(recent, sizes, min(keep_tokens, max_tokens), min(keep_messages, max_messages)):
            model_call.report("compacting")
            older = replace(view, attachments={}).recent[:cut]
            text = await self._summarize(summary["text"] if summary else "", older, room // 2)
            summary = Summary(text=text, through=older[-1].id or "")
            view = replace(view, start=view.start + cut)
        if summary is None:
            return view
        # Settled now and stored, since what goes with a summary must not change from one request to the next.
        attached = sum(by_characters(found.text) for found in view.earlier_attachments)
        summary = {**summary, "pinned": view.request_id, "shortens_attachments": attached > room / 2}
        summary["replaces_all"] = not (view.earlier_attachments or replace(view, summary=summary).pinned)
        return view if summary == view.summary else replace(view, summary=summary)

    async def _summarize(self, summary: str, messages: Sequence[AnyMessage], room: int) -> str:
        """Summarizes messages in as many calls as it takes, each adding to the summary so far."""
        name = self._settings.model_name or self._model.settings.name
        own_window = (await self._models.prepared(self._models.choose({"model_name": name}))).window
        room, lines = (
            max(_SMALLEST_PIECE, min(room, own_window // 2)),
            [_as_text(message) for message in messages],
        )
        while lines:
            piece = _leading_lines(lines, room)
            earlier = [f"Summary of what came before:\n{summary}"] if summary else []
            prompt = filled(self._template(), messages="\n\n".join([*earlier, *piece]))
            try:
                reply = await auxiliary_call(self._models, name, prompt, _SECONDS)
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


def _limits(amounts: Sequence[Amount], window: int) -> tuple[float, float]:
    """The tightest of `amounts`, in tokens and in messages."""
    tokens = [a.value * (window if a.type == "fraction" else 1) for a in amounts if a.type != "messages"]
    return min(tokens, default=math.inf), min(
        (a.value for a in amounts if a.type == "messages"), default=math.inf
    )


def _first_kept(messages: Sequence[AnyMessage], sizes: Sequence[int], tokens: float, count: float) -> int:
    """Finds where the part that fits begins. It keeps the last step, and each call with its results."""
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
