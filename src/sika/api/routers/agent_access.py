"""What the caller may do with agents, so that a page offers nothing that would be refused."""

from pydantic import BaseModel, Field

from sika.api.dependencies import Caller, Sika
from sika.api.routing import new_router
from sika.api.team import can_share
from sika.storage.records import LEAD_GRAPH_ID

router = new_router("agents", "/agent-access")


class AgentAccessOut(BaseModel):
    built_in_allowed: bool = Field(description="Whether the caller may use the lead agent, and make agents.")
    can_share: bool = Field(description="Whether there is anyone to share with.")


@router.get("")
async def get_agent_access(caller: Caller, sika: Sika) -> AgentAccessOut:
    return AgentAccessOut(
        built_in_allowed=await sika.assistants.is_graph_allowed(caller, LEAD_GRAPH_ID),
        can_share=await can_share(sika, caller),
    )
