"""The `task` tool. A sub-agent is a subgraph, so it shares the run's stream, pauses, cancel and meter."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal
from weakref import WeakValueDictionary

from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage
from langgraph.types import Command

from sika.agent.context import run_context
from sika.agent.messages import last_human, shortened
from sika.agent.middleware.base import Offering
from sika.agent.tools.definitions import Unlisted, as_tool
from sika.config.middleware import DelegationSettings
from sika.errors import SikaError
from sika.runtime.graphs import Graph
from sika.storage.usage import SUBAGENT_MARK

_ROLE = """\
Another agent has handed you one part of a larger job, and only it reads your answer. Nobody can answer a \
question, so choose the sensible reading. Others may be working in the same folders: touch only the files \
that your part needs. End with a report that stands by itself: what you found or made, the paths of files, \
your sources, and what you could not do."""
_SHELL_GROUPS = ("bash", "file:read", "file:write")
_MAX_STEPS_SHOWN = 100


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
        """Hand a large, independent part of a job to a sub-agent. Do small things yourself. It has your \
tools and files, but knows only `prompt`. `description` is a few words for the user."""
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
            artifact={"steps": _steps(messages), "files": presented},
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


def _steps(messages: Sequence[AnyMessage]) -> list[dict[str, Any]]:
    """Outlines a sub-agent's calls for clients. Its own messages stay in its checkpoints."""
    calls = [call for message in messages if isinstance(message, AIMessage) for call in message.tool_calls]
    return [
        {
            "name": call["name"],
            "args": {key: shortened(str(value), 200) for key, value in call["args"].items()},
        }
        for call in calls[:_MAX_STEPS_SHOWN]
    ]
