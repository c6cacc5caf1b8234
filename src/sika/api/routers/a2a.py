"""Each agent as an A2A server."""

import asyncio
from importlib import import_module

from fastapi import Request, Response

from sika.api.dependencies import LONG_LIVED
from sika.api.dialects.agents import Agents
from sika.api.dialects.json_rpc import JsonRpcBody, LibraryResponse
from sika.api.routing import new_router
from sika.storage.records import Json

router = new_router("a2a", "/a2a/{assistant_id}")

_MODULE = "sika.api.dialects.a2a"


@router.get("/.well-known/agent-card.json")
async def get_agent_card(assistant_id: str, request: Request) -> Json:
    agent = await (agents := Agents(request, "a2a")).get(assistant_id)
    await asyncio.to_thread(import_module, _MODULE)
    from sika.api.dialects.a2a import card_of

    return card_of(agents, agent)


@router.post("", dependencies=LONG_LIVED)
async def serve_a2a(assistant_id: str, body: JsonRpcBody, request: Request) -> Response:
    """A2A 1.0 and 0.3, over JSON-RPC."""
    agent = await (agents := Agents(request, "a2a")).get(assistant_id)
    await asyncio.to_thread(import_module, _MODULE)
    from sika.api.dialects.a2a import app_for

    return LibraryResponse(app_for(agents, agent), body)
