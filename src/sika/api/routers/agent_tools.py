"""The agents as the tools of an MCP server."""

import asyncio
from importlib import import_module

from fastapi import Request, Response

from sika.api.dependencies import LONG_LIVED
from sika.api.dialects.agents import Agents
from sika.api.dialects.json_rpc import JsonRpcBody, LibraryResponse
from sika.api.routing import new_router

router = new_router("mcp")


@router.post("/mcp", dependencies=LONG_LIVED)
async def serve_mcp(body: JsonRpcBody, request: Request) -> Response:
    """MCP over streamable HTTP. No session is kept, so any node can take any request."""
    await asyncio.to_thread(import_module, "sika.api.dialects.mcp")
    from sika.api.dialects.mcp import app_for

    return LibraryResponse(await app_for(Agents(request, "mcp"), body, request.headers), body)
