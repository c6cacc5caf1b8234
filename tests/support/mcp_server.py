"""An MCP server made with FastMCP: `python mcp_server.py stdio`, or `sse PORT`, or `http PORT`."""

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


if __name__ == "__main__":
    transport, *port = sys.argv[1:]
    address = {"host": "127.0.0.1", "port": int(port[0])} if port else {}
    server.run(transport, show_banner=False, log_level="error", **address)
