"""What a forked server would otherwise import, or work out, each time."""

import gc
from importlib import import_module

from sika.agent.tools.definitions import function_as_tool
from support import tools

for name in (
    "sika.cli.server",
    "sika.cli.main",
    "sika.cluster.dispatch",
    "sika.extensions.mcp.client",
    "fastmcp.server.context",
    "openai.resources.chat",
    "httpcore2",
    "pytest",
    "blockbuster",
):
    import_module(name)

for function in tools.FUNCTIONS:
    function_as_tool(function)

# A collection in a fork would touch, and so copy, every page.
gc.freeze()
