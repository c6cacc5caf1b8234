"""The links to files that the OpenAI, MCP and A2A dialects give out."""

import asyncio

from fastapi import Response

from sika.api.dependencies import Sika
from sika.api.downloads import OpenFileResponse
from sika.api.routing import new_router

router = new_router("files")


@router.get("/downloads/{name}")
async def download(name: str, token: str, sika: Sika) -> Response:
    """The token in the link is its only credential. It is in the query, which no log holds."""
    return await asyncio.to_thread(OpenFileResponse, await sika.downloads.open(token, name), name, False)
