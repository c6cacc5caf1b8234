"""What a forked server would otherwise import, or work out, each time."""

import gc
from importlib import import_module

for name in (
    "sika.cli.server",
    "sika.cli.main",
    "sika.cluster.node",
    "sika.extensions.mcp.connection",
    "fastmcp.server.context",
    "openai.resources.chat",
    "httpcore2",
    "pytest",
    "blockbuster",
):
    import_module(name)

# A collection in a fork would touch, and so copy, every page.
gc.freeze()
