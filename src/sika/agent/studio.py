"""The lead agent for LangGraph's own server, which calls its factory on the event loop for every request."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain_core.runnables import RunnableConfig

from sika.agent.dependencies import AgentDependencies
from sika.agent.lead import LeadAgent
from sika.config.live import LiveConfig
from sika.config.locations import Locations
from sika.models.merged_stream import HttpPool
from sika.runtime.graphs import Graph

__all__ = ["make_lead_agent"]


@asynccontextmanager
async def make_lead_agent(config: RunnableConfig) -> AsyncIterator[Graph]:
    """Makes the lead agent without blocking, and closes its connections afterwards."""
    live = await asyncio.to_thread(lambda: LiveConfig(Locations.find()))
    async with HttpPool.open() as http_pool:
        deps = await asyncio.to_thread(AgentDependencies.create, live, http_pool, None)
        try:
            yield (await asyncio.to_thread(LeadAgent, live, deps)).graph()
        finally:
            await deps.close()
