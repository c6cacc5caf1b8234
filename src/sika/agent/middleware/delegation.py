"""The `task` tool. A sub-agent is a subgraph, so it shares the run's stream, pauses, cancel and meter."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, Literal
from weakref import WeakValueDictionary

from langchain.tools import ToolRuntime
from langchain.tools.tool_node import ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.types import Command

from sika.agent.context import run_context
from sika.agent.messages import last_human, outcome_of, shortened
from sika.agent.middleware.base import Middleware, Offering, ToolHandler, ToolResult
from sika.agent.tools.definitions import Unlisted, as_tool
from sika.agent.tools.mcp import servers_to_connect
from sika.compat.langgraph import CHECKPOINTER_KEY
from sika.config.middleware import DelegationSettings
from sika.errors import SikaError
from sika.runtime.graphs import Graph
from sika.runtime.threads.transcript import messages_in
from sika.storage.records import Json
from sika.storage.usage import SUBAGENT_MARK

_ROLE = """\
Another agent has handed you one part of a larger job, and only it reads your answer. Nobody can answer a \
question, so choose the sensible reading. Others may be working in the same folders: touch only the files \
that your part needs. End with a report that stands by itself: what you found or made, the paths of files, \
your sources, and what you could not do."""
_SHELL_GROUPS = ("bash", "file:read", "file:write")
_MAX_STEPS_SHOWN = 100
_MAX_CHARS_SHOWN = 1000


class Delegation(Offering):
    def __init__(self, settings: DelegationSettings, subagent: Graph, *, by_default: bool) -> None:
        self._settings = settings
        self._subagent = subagent
        self._by_default = by_default
        self._slots: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()
        super().__init__(as_tool(self.task))

    def is_offered(self) -> bool:
        asked = run_context().options.subagent_enabled
        return self._by_default if asked is None else asked

    async def task(
        self,
        prompt: str,
        runtime: ToolRuntime[Any, Any],
        description: str = "",
        subagent_type: Unlisted[Literal["general-purpose", "bash"]] = "general-purpose",
    ) -> Command[Any]:
        """Hand a large, independent job to a sub-agent. Do small things yourself. It has your \
tools and files, but knows only `prompt`."""
        run, settings = run_context(), self._settings
        options = run.options
        total = min(settings.max_total, options.max_total_subagents or settings.max_total)
        if runtime.tool_call_id in _task_ids(runtime.state["messages"])[total:]:
            raise SikaError(f"a turn can have {total} sub-agents. Do the rest yourself.")
        at_once = min(settings.max_concurrent, options.max_concurrent_subagents or settings.max_concurrent)
        context = {**(runtime.context or {}), "soul": "\n\n".join(filter(None, [options.soul, _ROLE]))}
        if subagent_type == "bash":
            allowed = options.tool_groups
            context["tool_groups"] = [group for group in _SHELL_GROUPS if allowed is None or group in allowed]

        slots = self._slots.setdefault(run.thread_id, asyncio.Semaphore(at_once))
        try:
            async with slots, asyncio.timeout(settings.timeout_seconds):
                state = await self._subagent.ainvoke(
                    {"messages": [HumanMessage(prompt)]},
                    {"metadata": {"tool_call_id": runtime.tool_call_id, SUBAGENT_MARK: True}},
                    context=context,
                )
        except TimeoutError:
            raise SikaError(
                f"the sub-agent was stopped after {settings.timeout_seconds:g} seconds. Its files are kept."
            ) from None
        messages, presented = state["messages"], state.get("artifacts", [])
        report = ToolMessage(
            messages[-1].text,
            tool_call_id=runtime.tool_call_id,
            artifact={"steps": steps_in(messages), "files": presented, **servers_to_connect(messages)},
        )
        return Command(update={"messages": [report], "artifacts": presented})


def _task_ids(transcript: Sequence[AnyMessage]) -> list[str | None]:
    turn = transcript[last_human(transcript) or 0 :]
    return [
        call["id"]
        for m in turn
        if isinstance(m, AIMessage)
        for call in m.tool_calls
        if call["name"] == "task"
    ]


def steps_in(messages: Sequence[BaseMessage], edits: Mapping[str, Json] | None = None) -> list[Json]:
    """Outlines a sub-agent's calls and results for clients. Its own messages stay in its checkpoints."""
    steps: list[Json] = []
    by_id: dict[str | None, Json] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            by_id = {
                call["id"]: {"name": call["name"], "args": (edits or {}).get(call["id"] or "", call["args"])}
                for call in message.tool_calls
            }
            steps += by_id.values()
        elif isinstance(message, ToolMessage) and (step := by_id.get(message.tool_call_id)):
            step["args"] = message.response_metadata.get("edited_args", step["args"])
            step |= {"result": shortened(message.text, _MAX_CHARS_SHOWN), "outcome": outcome_of(message)}
    return [
        step | {"args": {key: shortened(str(value), _MAX_CHARS_SHOWN) for key, value in step["args"].items()}}
        for step in steps[-_MAX_STEPS_SHOWN:]
    ]


async def messages_of_subagent(graph: Graph, base: RunnableConfig, task_id: str) -> list[BaseMessage]:
    """Reads how far the sub-agent of a task got. Lead and sub-agent share a schema, so either graph can."""
    address = {"checkpoint_ns": f"tools:{task_id}"} | {
        key: base["configurable"][key] for key in ("thread_id", CHECKPOINTER_KEY)
    }
    return messages_in((await graph.aget_state({"configurable": address})).values)


class FailedSubagentSteps(Middleware):
    """Adds a sub-agent's steps to the error that it ended with, whatever the cause."""

    def __init__(self, subagent: Graph) -> None:
        self._subagent = subagent

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        result = await handler(request)
        if (
            request.tool_call["name"] == "task"
            and isinstance(result, ToolMessage)
            and (run := run_context()).checkpointer
        ):
            messages = await messages_of_subagent(self._subagent, get_config(), run.task_id)
            return (
                result.model_copy(update={"artifact": {"steps": steps_in(messages)}}) if messages else result
            )
        return result
