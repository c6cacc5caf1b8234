"""Builds what the model is sent. Within a thread, each request begins with the whole of the one before.

Providers bill and wait by the part of a request that they have not cached, and some refuse a conversation
whose earlier part has changed. So the system prompt and the tools stay the same, and news is fixed to the
message with which it came. Only a summary, a cut result, a dropped image or a change of model, tools or
instructions starts afresh.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage, SystemMessage

from sika.agent import prompt
from sika.agent.compaction import Compactor, View, start_after
from sika.agent.context import run_context
from sika.agent.messages import last_human
from sika.agent.middleware.base import (
    Attachment,
    ContextSource,
    Middleware,
    ModelHandler,
    ModelResult,
    Request,
    Update,
    name_of,
    updating,
)
from sika.agent.model_call import withdraw
from sika.agent.state import RequestContext, ThreadState
from sika.agent.tools.definitions import ToolDefinitions
from sika.models import tokens
from sika.models.catalog import ModelCatalog
from sika.models.failures import ModelCallError
from sika.models.model import Model


@dataclass(eq=False)
class RequestBuilder(Middleware):
    _sources: Sequence[ContextSource]
    _models: ModelCatalog
    _definitions: ToolDefinitions
    _compactor_for: Callable[[Model], Compactor] | None

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        run = run_context()
        model = await self._models.get(run.options.choose(self._models))
        state, today = cast(ThreadState, request.state), prompt.today()
        context = state.get("request_context") or RequestContext(first_day=today, day=today)

        tools = request.tools
        for source in self._sources:
            tools = await source.select_tools(tools, model)
        names = {*map(name_of, tools)}
        sections = [prompt.standing(context["first_day"]), *(s.instructions(names) for s in self._sources)]
        system = SystemMessage("\n\n".join(filter(None, sections)))

        transcript, removals = _without_broken_answer(request.messages)
        context, told = await self._with_news(context, state, transcript)
        stored = self._view(transcript, state, context)

        async def send(view: View, context: RequestContext) -> ModelResult:
            update = {**told, **await self._to_store(view, stored, cast(ThreadState, state | told), context)}
            update = {key: value for key, value in update.items() if value != state.get(key)}
            run.keep_if_cut_short(update | {"messages": removals})
            messages = replace(view, summary=update.get("summary", view.summary)).messages()
            messages = await self._with_media(messages, model, context.get("media_from"))
            response = await handler(request.override(system_message=system, tools=tools, messages=messages))
            return updating(response, update | {"messages": removals}) if update or removals else response

        view, compactor = stored, self._compactor_for(model) if self._compactor_for else None
        if compactor:
            fixed = tokens.of_message(system) + self._definitions.tokens(tools, model.provider)
            view = await compactor.fitted(stored, fixed)
        try:
            return await send(view, context)
        except ModelCallError as error:
            smaller = await compactor.shrunk(view) if compactor and error.is_overflow else view
            plainer = await self._without_old_media(view, model, context) if error.is_refusal else context
            if smaller == view and plainer == context:
                raise
            if error.streamed:
                withdraw(error.streamed)
        return await send(smaller, plainer)

    async def _with_media(
        self, messages: list[AnyMessage], model: Model, first: str | None
    ) -> list[AnyMessage]:
        """Adds images to the messages, from the one with the id `first` on, or to all."""
        start = next((i for i, message in enumerate(messages) if message.id == first), 0) if first else 0
        shown = messages[start:]
        for source in self._sources:
            shown = await source.with_media(shown, model)
        return messages[:start] + shown

    async def _without_old_media(self, view: View, model: Model, context: RequestContext) -> RequestContext:
        """Leaves out earlier turns' images. One that the provider refuses must not fail every later turn."""
        messages = view.messages()
        if (turn := last_human(messages)) is None or not (first := messages[turn].id):
            return context
        earlier = await self._with_media(messages[:turn], model, context.get("media_from"))
        has_media = first != context.get("media_from") and len(earlier) > turn
        return {**context, "media_from": first} if has_media else context

    async def _with_news(
        self, context: RequestContext, state: ThreadState, transcript: Sequence[AnyMessage]
    ) -> tuple[RequestContext, Update]:
        """Fixes any news to the newest message. Also returns what the sources want stored with it."""
        notices = context.get("notices", {})
        newest = next((m for m in reversed(transcript) if not isinstance(m, SystemMessage)), None)
        # A step that is tried again sends what it sent before.
        if newest is None or isinstance(newest, AIMessage) or not newest.id or newest.id in notices:
            return context, {}
        today = prompt.today()
        told: Update = {}
        texts = [prompt.new_day(today)] if today != context["day"] else []
        for source in self._sources:
            if notice := await source.notice(state, newest):
                texts.append(notice.text)
                told |= notice.update
        if text := "\n\n".join(filter(None, texts)):
            context = {**context, "day": today, "notices": notices | {newest.id: text}}
        return context, told

    def _view(self, transcript: Sequence[AnyMessage], state: ThreadState, context: RequestContext) -> View:
        summary = state.get("summary") if self._compactor_for else None
        start = start_after(summary, transcript)
        # Looking through a long thread at every step would cost more than the rest of the step.
        skipped = start if summary and summary.get("replaces_all") else 0
        attachments: dict[int, list[Attachment]] = {}
        for source in self._sources:
            for index, found in source.attachments(transcript[skipped:]).items():
                attachments.setdefault(skipped + index, []).extend(found)
        notices, cuts = context.get("notices", {}), context.get("cuts", {})
        return View(transcript, summary if start else None, start, notices, cuts, attachments)

    async def _to_store(
        self, view: View, stored: View, state: ThreadState, context: RequestContext
    ) -> Update:
        """The fields from which the next request can build this one again."""
        if view.cuts:
            context = {**context, "cuts": dict(view.cuts)}
        if view.summary is None or view.summary is stored.summary:
            return {"request_context": context}
        summarized = view.transcript[: view.start]
        recaps = [await source.recap(state, summarized) for source in self._sources]
        day = prompt.new_day(context["day"]) if context["day"] != context["first_day"] else None
        gone = {message.id for message in summarized}
        kept: RequestContext = {
            **context,
            "notices": {key: text for key, text in view.notices.items() if key not in gone},
            "cuts": {key: limit for key, limit in view.cuts.items() if key not in gone},
        }
        summary = {**view.summary, "recap": "\n\n".join(filter(None, [day, *recaps]))}
        return {"request_context": kept, "summary": summary}


def _without_broken_answer(transcript: list[AnyMessage]) -> tuple[list[AnyMessage], list[RemoveMessage]]:
    """Removes the text that a failed step left, since the new answer takes its place."""
    for last in transcript[-1:]:
        if last.id and last.response_metadata.get("finish_reason") == "error":
            return transcript[:-1], [RemoveMessage(last.id)]
    return transcript, []
