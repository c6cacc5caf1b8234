"""An MCP server made with FastMCP: on stdio, or with `SSE_PORT HTTP_PORT` on both of those."""

import asyncio
import sys

from fastmcp import Context, FastMCP
from fastmcp.server.dependencies import get_http_headers

server = FastMCP("counter")


@server.tool
async def count(context: Context, by: int = 1) -> int:
    """Add to this session's counter."""
    total = (await context.get_state("total") or 0) + by
    await context.set_state("total", total)
    return total


@server.tool
def header(key: str) -> str:
    return get_http_headers(include_all=True).get(key, "none")


async def main(ports):
    quiet = {"show_banner": False, "log_level": "error"}
    remote = [
        server.run_async(transport, host="127.0.0.1", port=int(port), **quiet)
        for transport, port in zip(("sse", "http"), ports, strict=False)
    ]
    await asyncio.gather(*remote or [server.run_async("stdio", **quiet)])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
