"""Custom agents. Each is an assistant of the lead agent's graph, whose `context` holds its run options."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query
from pydantic import Field
from sqlalchemy import Connection

from sika.agent.context import Sampling
from sika.agent.lead import GRAPH_ID
from sika.api.dependencies import Caller, Services, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Patch
from sika.errors import ConflictError, ForbiddenError, NotFoundError
from sika.storage import assistants
from sika.storage.records import SYSTEM_OWNER, Assistant, Json, User

router = new_router("agents", "/agents")

_NAME = r"^[A-Za-z0-9-]{1,64}$"
# The run option that each field is stored as.
_OPTIONS = {"model": "model_name"} | {
    name: name
    for name in ("soul", "tool_groups", "skills", "model_settings", "thinking_enabled", "reasoning_effort")
}


class AgentFields(Patch):
    description: str | None = Field(default=None, max_length=2000)
    soul: str | None = Field(default=None, description="The agent's own instructions.")
    model: str | None = None
    tool_groups: list[str] | None = Field(default=None, description="Null for all.")
    skills: list[str] | None = Field(default=None, description="Null for all.")
    model_settings: Sampling | None = None
    thinking_enabled: bool | None = None
    reasoning_effort: str | None = None
    shared: bool = Field(default=False, description="Only an admin can share an agent.")


class AgentIn(AgentFields):
    name: str = Field(pattern=_NAME)


class AgentOut(AgentFields):
    name: str
    assistant_id: str
    editable: bool


def _shown(agent: Assistant, user: User) -> AgentOut:
    options = agent.config.get("configurable", {}) | agent.context
    return AgentOut(
        name=agent.name,
        assistant_id=agent.assistant_id,
        description=agent.description,
        shared=agent.is_shared,
        editable=agent.owner_id == user.user_id,
        **{field: options.get(option) for field, option in _OPTIONS.items()},
    )


def _changed(agent: Assistant, body: AgentFields, user: User, sika: Services) -> Assistant:
    given: Json = body.model_dump(exclude_unset=True)
    if given.get("shared") and not (user.is_admin or agent.is_shared):
        raise ForbiddenError("shared: only an admin can share an agent.")
    options = agent.context | {option: given[field] for field, option in _OPTIONS.items() if field in given}
    context = {option: value for option, value in options.items() if value is not None}
    sika.lead_agent.check_options(context)
    return replace(
        agent,
        context=context,
        description=given.get("description", agent.description),
        is_shared=given.get("shared", agent.is_shared),
    )


def _get(db: Connection, user: User, name: str) -> Assistant:
    agent = assistants.find(db, user.user_id, name)
    if agent is None or agent.graph_id != GRAPH_ID or agent.owner_id == SYSTEM_OWNER:
        raise NotFoundError("Agent", name)
    return agent


def _get_own(db: Connection, user: User, name: str) -> Assistant:
    return assistants.get_own(db, user.user_id, _get(db, user, name).assistant_id)


def _is_free(db: Connection, user: User, name: str) -> bool:
    return name != "check" and assistants.find(db, user.user_id, name) is None


@router.get("")
async def list_agents(user: Caller, sika: Sika) -> dict[str, list[AgentOut]]:
    found = await sika.database.read(assistants.made_by_users, user.user_id, GRAPH_ID)
    return {"agents": [_shown(agent, user) for agent in found]}


@router.get("/check")
async def check_name(
    name: Annotated[str, Query(pattern=_NAME)], user: Caller, sika: Sika
) -> dict[str, bool | str]:
    return {"name": name, "available": await sika.database.read(_is_free, user, name)}


@router.post("", status_code=201)
async def create_agent(body: AgentIn, user: Caller, sika: Sika) -> AgentOut:
    agent = _changed(assistants.new(user.user_id, GRAPH_ID, body.name), body, user, sika)

    def add(db: Connection) -> Assistant:
        if not _is_free(db, user, body.name):
            raise ConflictError(f"name: '{body.name}' is taken.")
        return assistants.add(db, agent)

    return _shown(await sika.database.write(add), user)


@router.get("/{agent_name}")
async def get_agent(agent_name: str, user: Caller, sika: Sika) -> AgentOut:
    return _shown(await sika.database.read(_get, user, agent_name), user)


@router.put("/{agent_name}")
async def update_agent(agent_name: str, body: AgentFields, user: Caller, sika: Sika) -> AgentOut:
    def update(db: Connection) -> Assistant:
        return assistants.revise(db, _changed(_get_own(db, user, agent_name), body, user, sika))

    return _shown(await sika.database.write(update), user)


@router.delete("/{agent_name}", status_code=204)
async def delete_agent(agent_name: str, user: Caller, sika: Sika) -> None:
    """Its threads stay."""
    await sika.database.write(lambda db: assistants.delete(db, _get_own(db, user, agent_name)))
