"""An MCP server's tool, called on the session of the run's thread."""

import asyncio
import base64
import json
import mimetypes
import uuid
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Self

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from sika.agent.context import run_context, thread_files
from sika.extensions.mcp.servers import McpServer, RemoteTool
from sika.models.providers import COMPATIBLE, Provider
from sika.storage.records import Json
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.workspaces import Workspaces

# In a result's artifact: the servers that the user is asked to connect to.
TO_CONNECT = "connect"

_FOLDER = paths.parse(f"{paths.OUTPUTS}/mcp")


class McpTool(BaseTool):
    """A remote tool. It is no StructuredTool, which would take an argument named `config` for its own."""

    call: Callable[[Json], Awaitable[str]]
    definition: Json  # what the model is sent
    size: int  # of that, in tokens

    @classmethod
    def of(
        cls, server: McpServer, tool: RemoteTool, workspaces: Workspaces, provider: Provider = COMPATIBLE
    ) -> Self:
        function = {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.provider_schemas[provider],
        }
        return cls.model_construct(
            size=tool.size,
            name=tool.name,
            description=tool.description,
            args_schema=tool.parameters,
            call=partial(_call, server, tool, workspaces),
            definition={"type": "function", "function": function},
        )

    async def _arun(self, /, **arguments: Any) -> str:
        return await self.call(arguments)

    def _run(self, /, **arguments: Any) -> str:
        raise NotImplementedError("An MCP tool can only be awaited.")


def servers_to_connect(messages: Sequence[BaseMessage]) -> dict[str, list[str]]:
    """Gathers what a sub-agent's results ask the user to connect to, as part of its report's artifact."""
    artifacts = (m.artifact for m in messages if isinstance(m, ToolMessage) and isinstance(m.artifact, dict))
    names = sorted({name for artifact in artifacts for name in artifact.get(TO_CONNECT, ())})
    return {TO_CONNECT: names} if names else {}


async def _call(server: McpServer, tool: RemoteTool, workspaces: Workspaces, arguments: Json) -> str:
    run = run_context()
    blocks, artifact = await server.call((run.actor_id, run.thread_id), tool, arguments)
    parts = [
        await asyncio.to_thread(_saved, thread_files(workspaces), block)
        if "base64" in block
        else str(block.get("text", block.get("url")))
        for block in blocks
    ]
    if artifact and (data := await asyncio.to_thread(_unsaid, artifact["structured_content"], blocks)):
        parts.append(data)
    return "\n".join(parts)


def _unsaid(structured: Any, blocks: list[Json]) -> str | None:
    """Returns a result's structured content as JSON, unless its text says the same, as most servers' does."""
    texts = [block["text"] for block in blocks if "text" in block]
    values = [*map(_parsed, texts)]
    said = [*texts, *values, texts, values] if texts else []
    # The Python servers wrap whatever is not an object.
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    if structured in said or (is_wrapped and structured["result"] in said):
        return None
    data = json.dumps(structured, ensure_ascii=False)
    for block in blocks:
        if block.get("base64"):
            data = data.replace(json.dumps(block["base64"]), '"(the saved file)"')
    return data


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _saved(files: ThreadFiles, block: Json) -> str:
    """Saves a result's file. Providers take only text from a tool, and transcripts should hold no files."""
    kind = block.get("mime_type") or "application/octet-stream"
    path = _FOLDER / f"{uuid.uuid4().hex[:12]}{mimetypes.guess_extension(kind) or '.bin'}"
    files.create()
    files.write(path, base64.b64decode(block["base64"]))
    return f"[A file of the type {kind} was saved as {path}.]"
