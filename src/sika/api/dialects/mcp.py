"""An MCP server whose tools are the caller's agents. It is made for one request, as that caller's."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import anyio
from fastmcp import FastMCP
from fastmcp.server.dependencies import get_context, is_docket_available
from fastmcp.server.providers import Provider
from fastmcp.tools import Tool, ToolResult
from mcp.types import ContentBlock, ResourceLink, TextContent
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError
from sse_starlette.sse import AppStatus
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sika.api.dependencies import THREAD_ID_PATTERN
from sika.api.dialects import agents as dialect
from sika.api.dialects.agents import Agent, Agents, Attachment, Prompt, Result, decoded
from sika.errors import SikaError, UnavailableError, spell_key
from sika.runtime import wire
from sika.services.replies import Draft
from sika.storage.records import Json, Run, RunStatus

_VERSION = version("sika")
_SESSION = "mcp-session-id"
# In a run's metadata: the session and the id of the request that started it.
_REQUEST_KEY = "mcp_request"
_PROGRESS_SECONDS = 1
_MAX_NAME = 55  # Models take 64 characters, and a namesake's gets nine more.
_MAX_ACTIVE = 1000
_MAX_FILES = 1000

is_docket_available()  # FastMCP's first look reads the disk, which must not happen on the event loop.
# The library would end each call at the signal to shut down, which looks like its client's cancelling it.
# A call ends by itself once its run has finished or been set aside.
AppStatus.enable_automatic_graceful_drain = False


class _File(BaseModel):
    name: str
    base64: str


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    message: str = ""
    thread_id: str = Field(default="", pattern=f"^$|{THREAD_ID_PATTERN}")
    files: list[_File] = Field(default=[], max_length=_MAX_FILES, fail_fast=True)
    input: Any = None


async def app_for(agents: Agents, body: Json, headers: Headers) -> ASGIApp:
    """Makes the server. Before the protocol of 2026, a cancellation is a request of its own.

    That may reach another node, so a client is given a session id, by which alone its run is found.
    """
    session = headers.get(_SESSION, "")[:64]
    match body:
        case {"method": "notifications/cancelled", "params": {"requestId": cancelled}} if session:
            await _cancel(agents, f"{session} {cancelled}")
    marks = {_REQUEST_KEY: f"{session} {body.get('id')}"[:200]} if session else {}
    app = await asyncio.to_thread(_http_app, agents, marks)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_session(message: Message) -> None:
            if message["type"] == "http.response.start" and body.get("method") == "initialize":
                MutableHeaders(scope=message)[_SESSION] = uuid4().hex
            await send(message)

        async with app.router.lifespan_context(app):
            await app(scope, receive, send_with_session)

    return serve


def _http_app(agents: Agents, marks: Json) -> Any:
    server = FastMCP(
        "Sika",
        version=_VERSION,
        providers=[_AgentTools(agents, marks)],
        dereference_schemas=False,
        mask_error_details=True,
    )
    # Sika has checked the request's origin and size.
    return server.http_app(
        "/api/mcp",
        stateless_http=True,
        json_response=False,
        host_origin_protection=False,
        max_request_body_size=2**62,
    )


async def _cancel(agents: Agents, mark: str) -> None:
    for status in (RunStatus.PENDING, RunStatus.RUNNING):
        for run, _ in await agents.sika.runs.of_user(
            agents.caller, status=status, limit=_MAX_ACTIVE, offset=0
        ):
            if run.metadata.get(_REQUEST_KEY) == mark:
                await agents.sika.runs.abandon(agents.caller, run)


class _AgentTools(Provider):
    def __init__(self, agents: Agents, marks: Json) -> None:
        super().__init__()
        self._agents = agents
        self._marks = marks
        self._tools: list[Tool] | None = None

    async def _list_tools(self) -> Sequence[Tool]:
        if self._tools is None:
            agents = await self._agents.every()
            names = [re.sub(r"[^A-Za-z0-9_-]", "_", agent.name)[:_MAX_NAME] for agent in agents]
            namesakes, self._tools = Counter(names), []
            for agent, name in zip(agents, names, strict=True):
                is_clear = name == agent.name or (namesakes[name] == 1 and name.strip("_"))
                own_name = name if is_clear else f"{name}_{agent.assistant.assistant_id[:8]}"
                self._tools.append(_AgentTool.of(own_name, agent, self._agents, self._marks))
        return self._tools


class _AgentTool(Tool):
    _agent: Agent = PrivateAttr()
    _agents: Agents = PrivateAttr()
    _marks: Json = PrivateAttr()

    @classmethod
    def of(cls, name: str, agent: Agent, agents: Agents, marks: Json) -> Tool:
        tool = cls(
            name=name, title=agent.assistant.name, description=agent.description, parameters=_schema(agent)
        )
        tool._agent, tool._agents, tool._marks = agent, agents, marks
        return tool

    async def run(self, arguments: Json) -> ToolResult:
        try:
            prompt = await asyncio.to_thread(_prompt, _Arguments.model_validate(arguments), self._marks)
            with anyio.CancelScope(shield=True):  # A run that is admitted must be known, to be stopped.
                run = await self._agents.start(self._agent, prompt)
            return _tool_result(await self._follow(run))
        except ValidationError as error:
            first = error.errors()[0]
            return ToolResult(f"{spell_key(first['loc'])}: {first['msg']}", is_error=True)
        except SikaError as error:
            return ToolResult(str(error), is_error=True)

    async def _follow(self, run: Run) -> Result:
        """Reports each step, and the model's writing once a second. Cancelling the call stops the run."""
        context, reports, quiet_until = get_context(), 0, time.monotonic() + _PROGRESS_SECONDS
        try:
            await context.report_progress(reports, message=f"Started on thread {run.thread_id}")
            async for deltas in self._agents.follow(run, Draft()):
                news = [f"Using {delta.text}" for delta in deltas if delta.kind == "step"]
                for message in news or ["Writing"] * (time.monotonic() > quiet_until):
                    reports, quiet_until = reports + 1, time.monotonic() + _PROGRESS_SECONDS
                    await context.report_progress(reports, message=message)
            return await self._agents.result(run)
        except asyncio.CancelledError:
            with anyio.CancelScope(shield=True), suppress(UnavailableError):
                await self._agents.sika.runs.require_ready()  # A shutdown ends the call too, but not the run.
                await self._agents.sika.runs.abandon(self._agents.caller, run)
            raise


def _schema(agent: Agent) -> Json:
    purpose = "The task, or the" if agent.takes_messages else "The"
    properties: Json = {
        "message": {"type": "string", "description": f"{purpose} user's answer to the agent's question."},
        "thread_id": {
            "type": "string",
            "description": "From an earlier result, to go on with that chat and its files.",
        },
    }
    if agent.takes_messages:
        fields = {"name": {"type": "string"}, "base64": {"type": "string"}}
        file = {"type": "object", "properties": fields, "required": [*fields]}
        properties["files"] = {"type": "array", "items": file, "description": "Files to attach."}
    if agent.input_schema is None or agent.input_schema.get("properties", {}).keys() == {"messages"}:
        return {"type": "object", "properties": properties, "required": ["message"]}
    own = dict(agent.input_schema)
    if agent.takes_messages:
        own["properties"] = {name: each for name, each in own["properties"].items() if name != "messages"}
        own["required"] = [name for name in own.get("required", ()) if name != "messages"]
    # References are from the root of the schema.
    definitions = {"$defs": own.pop("$defs")} if "$defs" in own else {}
    return {"type": "object", "properties": properties | {"input": own}} | definitions


def _prompt(arguments: _Arguments, marks: Json) -> Prompt:
    files = [
        Attachment(file.name, decoded(file.base64, f"files[{at}].base64"))
        for at, file in enumerate(arguments.files)
    ]
    messages = [dialect.Message(arguments.message, files)] if arguments.message.strip() or files else []
    return Prompt(messages, arguments.input, arguments.thread_id or None, metadata=marks)


def _tool_result(result: Result) -> ToolResult:
    """Many clients show a model only the text, so that also says how to go on."""
    run = result.reply.run
    output = wire.encode(result.output).decode() if result.output is not None else ""
    ending = {
        "completed": f"[To follow up, pass thread_id {run.thread_id}.]",
        "input_required": f"[Ask the user, and pass their answer with thread_id {run.thread_id}.]",
        "canceled": "[The run was stopped.]",
        "failed": f"[The run failed: {(run.error or {}).get('message')}]",
    }[result.state]
    content: list[ContentBlock] = [
        *(TextContent(type="text", text=text) for text in (result.text, output, ending) if text),
        *(
            ResourceLink(type="resource_link", name=each.name, uri=each.url, mime_type=each.media_type)
            for each in result.links
        ),
    ]
    structured = {
        "status": result.state,
        "text": result.text,
        "thread_id": run.thread_id,
        "run_id": run.run_id,
        "files": [vars(link) for link in result.links],
        "questions": result.questions,
        "output": result.output,
        "error": run.error,
    }
    return ToolResult(content, structured, is_error=result.state in ("failed", "canceled"))
