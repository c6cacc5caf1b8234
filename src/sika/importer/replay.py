"""Writes a chat's checkpoints by playing its turns through a graph with the lead agent's state.

So they are what real runs leave, and any imported message can be edited or answered anew.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langsmith import tracing_context

from sika.agent.state import ThreadState
from sika.compat.langgraph import CHECKPOINTER_KEY
from sika.runtime.graphs import Graph
from sika.storage.checkpoints import Checkpointer
from sika.storage.records import Json, Run


async def replay(
    checkpointer: Checkpointer, turns: Sequence[tuple[Run, list[AnyMessage], Json]], start: str | None
) -> list[str | None]:
    """Plays each run's messages and other values on from `start`, and returns where each run ended."""
    ends: list[str | None] = []
    # DeerFlow's .env may switch tracing on, which would send every chat to LangSmith.
    with tracing_context(enabled=False):
        for run, (question, *replies), values in turns:
            async with checkpointer.lease(run.thread_id, write_behind=True) as saver:
                address = {"checkpoint_id": start} if start and not ends else {}
                ids = {"run_id": run.run_id, "assistant_id": run.assistant_id, "graph_id": run.graph_id}
                config: RunnableConfig = {
                    "configurable": {"thread_id": run.thread_id, CHECKPOINTER_KEY: saver, **address},
                    "metadata": run.metadata | ids,
                }
                update = values | {"messages": replies}
                await _graph().ainvoke({"messages": [question]}, config, context=update)
            ends.append(saver.last_root_id)
    return ends


@cache
def _graph() -> Graph:
    async def model(state: Any, runtime: Runtime[Any]) -> Any:
        return runtime.context

    graph: StateGraph[Any, Any, Any, Any] = StateGraph(ThreadState)
    return graph.add_node("model", model).add_edge(START, "model").compile()
