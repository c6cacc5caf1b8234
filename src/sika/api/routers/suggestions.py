"""Follow-up questions."""

from pydantic import BaseModel, Field

from sika.api.dependencies import Caller, Sika, ThreadId
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.runtime.runs.limits import require_tokens
from sika.runtime.threads import transcript
from sika.storage import threads, usage

router = new_router("suggestions")


class Turn(BaseModel):
    role: str = Field(max_length=50)
    content: str


class SuggestionsIn(Body):
    messages: list[Turn] | None = Field(default=None, description="By default, the thread's own.")
    n: int = Field(default=3, ge=1, le=10)
    model_name: str | None = None


@router.post("/threads/{thread_id}/suggestions")
async def suggest(thread_id: ThreadId, body: SuggestionsIn, user: Caller, sika: Sika) -> dict[str, list[str]]:
    """Empty if they are switched off, or if the model fails."""
    thread = await sika.database.read(threads.get, user.user_id, thread_id)
    if body.messages is None:
        said = transcript.messages_in(await sika.states.values(user, thread))
        turns = [
            (message.type, str(message.text))
            for message in said
            if message.type in ("human", "ai") and message.text
        ]
    else:
        turns = [(turn.role, turn.content) for turn in body.messages]
    settings = sika.config.settings.suggestions
    if not (settings.enabled and turns):
        return {"suggestions": []}
    await sika.database.read(require_tokens, user.user_id, sika.config.settings.limits)
    questions, spent = await sika.lead_agent.suggest(
        turns, min(body.n, settings.max_suggestions), body.model_name
    )
    await sika.database.write(usage.add, user.user_id, spent)
    return {"suggestions": questions}


@router.get("/suggestions/config")
async def suggestions_config(sika: Sika) -> dict[str, bool | int]:
    settings = sika.config.settings.suggestions
    return {"enabled": settings.enabled, "max_suggestions": settings.max_suggestions}
