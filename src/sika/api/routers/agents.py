"""Custom agents. Each is an assistant of the lead agent's graph, whose `context` holds its run options."""

from collections.abc import Collection
from contextlib import suppress
from typing import Annotated

from fastapi import Query
from pydantic import Field

from sika.agent.context import Sampling
from sika.api.dependencies import Caller, Services, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Patch, without_nulls
from sika.auth.principal import Principal
from sika.errors import ConflictError, InvalidInputError, NotFoundError
from sika.storage.records import LEAD_GRAPH_ID, SYSTEM_OWNER, Assistant, Json, Page

router = new_router("agents", "/agents")

_NAME = r"^[A-Za-z0-9-]{1,64}$"
# The run option that each field is stored as.
_OPTIONS = {"model": "model_name"} | {
    name: name
    for name in ("soul", "tool_groups", "skills", "model_settings", "thinking_enabled", "reasoning_effort")
}


class AgentFields(Patch):
    description: str | None = Field(default=None, max_length=2000)
    soul: str | None = Field(default=None, max_length=100_000, description="The agent's own instructions.")
    model: str | None = None
    tool_groups: list[str] | None = Field(default=None, description="Null for all.")
    skills: list[str] | None = Field(default=None, description="Null for all.")
    model_settings: Sampling | None = None
    thinking_enabled: bool | None = None
    reasoning_effort: str | None = None
    shared: bool = Field(default=False, description="With everyone, which only an admin can set.")


class AgentIn(AgentFields):
    name: str = Field(pattern=_NAME)


class AgentOut(AgentFields):
    name: str
    assistant_id: str
    editable: bool


class ListedAgent(AgentOut):
    schedule_count: int | None = Field(
        description="The crons that run it, of all users. For its owner alone."
    )
    shared_by: str | None = Field(description="Its owner's email, if they share it with users or groups.")


def _shown(agent: Assistant, caller: Principal) -> AgentOut:
    options = agent.config.get("configurable", {}) | agent.context
    return AgentOut(
        name=agent.name,
        assistant_id=agent.assistant_id,
        description=agent.description,
        shared=agent.is_shared,
        editable=agent.owner_id == caller.user_id,
        **{field: options.get(option) for field, option in _OPTIONS.items()},
    )


def _as_fields(body: AgentFields) -> Json:
    """Translates what is given into an assistant's fields. A null in `context` removes that option."""
    given = body.model_dump(exclude_unset=True)
    context = {option: given[field] for field, option in _OPTIONS.items() if field in given}
    return {"context": context, **body.model_dump(include={"description"}, exclude_unset=True)}


async def _require_skills(
    sika: Services, caller: Principal, names: list[str] | None, kept: Collection[str] = ()
) -> None:
    """Refuses an unknown skill. One that the agent already has may have been deleted since, and can stay."""
    known = await sika.skills.names(caller) if names else set()
    for name in names or ():
        if name not in known and name not in kept:
            problem = f"there is no skill named '{name}'"
            raise InvalidInputError("skills", problem).coded("unknown_skill", skill=name[:200])


def _is_agent(assistant: Assistant) -> bool:
    return assistant.graph_id == LEAD_GRAPH_ID and assistant.owner_id != SYSTEM_OWNER


async def _get(sika: Services, caller: Principal, name: str, *, to_withdraw: bool = False) -> Assistant:
    with suppress(NotFoundError):
        if _is_agent(agent := await sika.assistants.get(caller, name, to_withdraw=to_withdraw)):
            return agent
    raise NotFoundError("Agent", name)


@router.get("")
async def list_agents(caller: Caller, sika: Sika) -> dict[str, list[ListedAgent]]:
    found = await sika.assistants.search(caller, {"graph_id": LEAD_GRAPH_ID}, Page("name"))
    counts = await sika.assistants.schedule_counts(caller, found)
    sharers = await sika.assistants.sharers(found)
    return {
        "agents": [
            ListedAgent(
                **dict(_shown(agent, caller)),
                schedule_count=counts.get(agent.assistant_id),
                shared_by=sharers.get(agent.assistant_id),
            )
            for agent in filter(_is_agent, found)
        ]
    }


@router.get("/check")
async def check_name(
    name: Annotated[str, Query(pattern=_NAME)], caller: Caller, sika: Sika
) -> dict[str, bool | str]:
    return {"name": name, "available": name != "check" and await sika.assistants.is_name_free(caller, name)}


@router.post("", status_code=201)
async def create_agent(body: AgentIn, caller: Caller, sika: Sika) -> AgentOut:
    if body.name == "check":
        raise ConflictError("name: 'check' is taken.").coded("agent_name_taken", field="name")
    await _require_skills(sika, caller, body.skills)
    fields = _as_fields(body)
    fields |= {"graph_id": LEAD_GRAPH_ID, "name": body.name, "context": without_nulls(fields["context"])}
    return _shown(await sika.assistants.create(caller, fields, shared=body.shared, unique_name=True), caller)


@router.get("/{agent_name}")
async def get_agent(agent_name: str, caller: Caller, sika: Sika) -> AgentOut:
    return _shown(await _get(sika, caller, agent_name), caller)


@router.put("/{agent_name}")
async def update_agent(agent_name: str, body: AgentFields, caller: Caller, sika: Sika) -> AgentOut:
    found, shared = await _get(sika, caller, agent_name), body.model_dump(exclude_unset=True).get("shared")
    await _require_skills(sika, caller, body.skills, kept=_shown(found, caller).skills or ())
    agent = await sika.assistants.update(
        caller, found.assistant_id, _as_fields(body), shared=shared, merge_context=True
    )
    return _shown(agent, caller)


@router.delete("/{agent_name}", status_code=204)
async def delete_agent(agent_name: str, caller: Caller, sika: Sika) -> None:
    """Deletes the agent. Its threads stay, and its crons are paused."""
    await sika.assistants.delete(
        caller, (await _get(sika, caller, agent_name, to_withdraw=True)).assistant_id
    )
