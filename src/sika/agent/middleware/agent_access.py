"""Ends a run whose actor may no longer use its agent."""

from sqlalchemy import Connection

from sika.agent.context import permissions, run_context
from sika.agent.middleware.base import Middleware, ModelHandler, ModelResult, Request
from sika.auth.agents import allows_assistant, not_allowed
from sika.auth.permissions import Permissions
from sika.errors import RunError
from sika.storage import assistants
from sika.storage.database import Database
from sika.storage.records import GUEST_PREFIX, Run


class AgentAccess(Middleware):
    """Checks before each call of the model, since a run can wait, or go on, long after it was admitted."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def awrap_model_call(self, request: Request, handler: ModelHandler) -> ModelResult:
        run, allowed = run_context().run, permissions()
        if run and (run.assistant_id != assistants.id_for_graph(run.graph_id) or "agents" in allowed.allowed):
            await self._database.read(_check, run, allowed)
        return await handler(request)


def _check(db: Connection, run: Run, allowed: Permissions) -> None:
    if not (agent := assistants.by_id(db, run.assistant_id)):
        return  # Deleting an agent lets its runs finish.
    # Who may use a guest's assistant is for the `Auth` handler to say.
    if not (agent.owner_id.startswith(GUEST_PREFIX) or assistants.is_visible(db, run.actor_id, agent)):
        raise RunError(f"The agent '{agent.name}' is no longer shared with you.", "assistant_not_found")
    if not allows_assistant(allowed, run.actor_id, agent, is_official=assistants.is_official(db, agent)):
        refusal = not_allowed(agent)
        raise RunError(str(refusal), refusal.code)
