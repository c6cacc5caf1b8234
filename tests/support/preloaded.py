"""What a forked server would otherwise import, or work out, each time."""

import gc
from importlib import import_module

gc.disable()  # Imports leave next to no garbage, and looking for it takes a fifth of their time.

for name in (
    "sika.cli.server",
    "sika.cli.main",
    "sika.cluster.dispatch",
    "sika.extensions.mcp.client",
    "support.guarded_main",
    "fastmcp.server.context",
    "openai.resources.chat",
    "pwdlib.hashers.argon2",
    "uvicorn.loops.auto",
    "uvicorn.protocols.http.auto",
    "uvloop",
    "httpcore2",
    "pytest",
):
    import_module(name)

for function in import_module("support.tools").FUNCTIONS:
    import_module("sika.agent.tools.definitions").function_as_tool(function)

# A collection in a fork would touch, and so copy, every page.
gc.freeze()
gc.enable()
