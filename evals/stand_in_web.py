"""A few pages and a SearXNG-style search over them, so that `make eval` never reaches the internet."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from langchain.agents.middleware import AgentMiddleware
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import ToolMessage

from sika.agent.middleware.base import ToolHandler, ToolResult

# A path, with its title and its paragraphs. A search shows only the first paragraph.
_PAGES = {
    "ferry": (
        "Island ferry timetable",
        ["Boats run all year from the north quay.", "The first leaves at 06:15, and the last at 21:40."],
    ),
    "lighthouse": (
        "Kestrel Point lighthouse",
        ["The Kestrel Point lighthouse is 57 metres tall.", "It was built in 1894, and is open in summer."],
    ),
    "kettle": (
        "Halden X2 kettle review",
        ["We boiled water in the Halden X2 for a month.", "It is made by Norrvik, and holds 1.7 litres."],
    ),
}


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


async def _search(request: web.Request) -> web.Response:
    wanted = _words(request.query.get("q", ""))
    results = [
        {"title": title, "url": f"{request.url.origin()}/{path}", "content": paragraphs[0]}
        for path, (title, paragraphs) in _PAGES.items()
        if wanted & _words(title)
    ]
    return web.json_response({"results": results})


async def _page(request: web.Request) -> web.Response:
    if not (page := _PAGES.get(request.match_info["path"])):
        raise web.HTTPNotFound
    body = f"<h1>{page[0]}</h1>" + "".join(f"<p>{text}</p>" for text in page[1])
    return web.Response(text=f"<html><body><article>{body}</article></body></html>", content_type="text/html")


@asynccontextmanager
async def serving() -> AsyncIterator[str]:
    """Listens on a free loopback port, and gives its address."""
    app = web.Application()
    app.add_routes([web.get("/search", _search), web.get("/{path}", _page)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


class OnlyThesePages(AgentMiddleware):
    """Answers a fetch of any other address with a 404. A real model makes addresses up."""

    def __init__(self, address: str) -> None:
        self._address = address

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        call = request.tool_call
        url = str(call["args"].get("url", ""))
        if call["name"] == "web_fetch" and "://" in url and not url.startswith(f"{self._address}/"):
            missing = "Error: the page could not be fetched (HTTP 404)."
            return ToolMessage(missing, tool_call_id=call["id"], name=call["name"], status="error")
        return await handler(request)
