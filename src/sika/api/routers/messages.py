"""Pages of a transcript, and questions to follow it. `seq` is a message's place in its thread, from 1."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import BaseModel, Field

from sika.api.dependencies import Caller, Services, Sika, ThreadId
from sika.api.responses import JsonResponse
from sika.api.routing import new_router
from sika.api.schemas.common import MAX_INT, Body, shown
from sika.api.schemas.threads import MessageOut, MessagePageOut
from sika.auth.principal import Principal
from sika.services.threads import MessagePage
from sika.storage.records import Json, MessageRow

router = new_router("messages")

_EVENT_TYPES = {"human": "llm.human.input", "ai": "llm.ai.response", "tool": "llm.tool.result"}


class _Window(BaseModel):
    limit: int = Field(default=50, ge=1, le=200)
    before_seq: int | None = Field(default=None, ge=1, le=MAX_INT)
    after_seq: int | None = Field(default=None, ge=0, le=MAX_INT)


Window = Annotated[_Window, Query()]


class Turn(BaseModel):
    role: str = Field(max_length=50)
    content: str


class SuggestionsIn(Body):
    messages: list[Turn] | None = Field(default=None, description="By default, the thread's own.")
    n: int = Field(default=3, ge=1, le=10)
    model_name: str | None = None


def _shown(row: MessageRow, page: MessagePage) -> Json:
    kind, given = row.content["type"], page.feedback.get(row.message_id)
    return shown(
        row,
        MessageOut,
        event_type=_EVENT_TYPES.get(kind, f"llm.{kind}"),
        category="message",
        metadata={},
        error=page.errors.get(row.message_id),
        feedback=given
        and {"feedback_id": given.feedback_id, "rating": given.rating, "comment": given.comment},
    )


async def _page(
    sika: Services, caller: Principal, thread_id: str, run_id: str | None, window: _Window
) -> Json:
    page = await sika.threads.messages(
        caller, thread_id, run_id, window.before_seq, window.after_seq, window.limit
    )
    return {
        "data": [_shown(row, page) for row in page.rows],
        "has_more": page.has_more,
        "next_before_seq": page.rows[0].seq if page.has_more and window.after_seq is None else None,
    }


@router.get("/threads/{thread_id}/messages", response_model=list[MessageOut])
async def list_messages(thread_id: ThreadId, window: Window, caller: Caller, sika: Sika) -> Response:
    return JsonResponse((await _page(sika, caller, thread_id, None, window))["data"])


@router.get("/threads/{thread_id}/messages/page", response_model=MessagePageOut)
async def page_messages(thread_id: ThreadId, window: Window, caller: Caller, sika: Sika) -> Response:
    return JsonResponse(await _page(sika, caller, thread_id, None, window))


@router.get("/threads/{thread_id}/runs/{run_id}/messages", response_model=MessagePageOut)
async def page_run_messages(
    thread_id: ThreadId, run_id: str, window: Window, caller: Caller, sika: Sika
) -> Response:
    await sika.runs.get(caller, thread_id, run_id)
    return JsonResponse(await _page(sika, caller, thread_id, run_id, window))


@router.get("/runs/{run_id}/messages", response_model=MessagePageOut)
async def page_messages_by_run(run_id: str, window: Window, caller: Caller, sika: Sika) -> Response:
    run = await sika.runs.get(caller, None, run_id)
    return JsonResponse(await _page(sika, caller, run.thread_id, run_id, window))


@router.post("/threads/{thread_id}/suggestions")
async def suggest(
    thread_id: ThreadId, body: SuggestionsIn, caller: Caller, sika: Sika
) -> dict[str, list[str]]:
    """Follow-up questions. There are none if they are switched off, or if the model fails."""
    turns = None if body.messages is None else [(turn.role, turn.content) for turn in body.messages]
    model = await sika.authorizer.model(caller, body.model_name)
    return {"suggestions": await sika.suggestions.suggest(caller, thread_id, turns, body.n, model)}


@router.get("/suggestions/config")
async def suggestions_config(sika: Sika) -> dict[str, bool | int]:
    settings = sika.config.settings.suggestions
    return {"enabled": settings.enabled, "max_suggestions": settings.max_suggestions}
