"""What Sika counts on in libraries beyond their public interface. After an upgrade, these fail first."""

import inspect
import operator
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.agents.middleware import hook_config
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph._internal._config import ensure_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT, JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.base import MatchCondition
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt
from langgraph_sdk import Auth
from procrastinate.schema import SchemaManager
from typing_extensions import TypedDict

from sika.agent import ThreadState
from sika.compat import langchain, langgraph, langgraph_sdk
from sika.models.openai_chat import MergedChatOpenAI
from sika.storage.checkpoints.on_postgres import PostgresTables
from sika.storage.checkpoints.tables import Statements


@dataclass
class Point:
    x: int


class State(TypedDict):
    trail: Annotated[list[str], operator.add]
    point: Point


def graph_of(node, state=State):
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile()


def config_with(saver, **more):
    return {"configurable": {"thread_id": "t", langgraph.CHECKPOINTER_KEY: saver, **more}}


async def test_a_call_brings_its_saver_and_its_store_and_a_node_sees_how_it_is_resumed():
    seen, store = {}, InMemoryStore()

    async def node(state, config, runtime):
        answer = interrupt("Which?")
        seen.update(config["configurable"], store=runtime.store)
        return {"trail": [answer]}

    graph, config = (
        graph_of(node),
        config_with(InMemorySaver(), **{langgraph.RUNTIME_KEY: Runtime(store=store)}),
    )
    (asked,) = (await graph.ainvoke({"trail": []}, config))["__interrupt__"]
    assert await graph.ainvoke(Command(resume={asked.id: "A"}), config) == {"trail": ["A"]}
    assert (seen[langgraph.RESUMING_KEY], seen[langgraph.RESUME_MAP_KEY]) == (True, {asked.id: "A"})
    assert seen["store"] is store
    assert ensure_config()["recursion_limit"] == langgraph.DEFAULT_RECURSION_LIMIT
    assert langgraph.recast_checkpoint_ns(seen["checkpoint_ns"]) == "node"


def test_a_graph_tells_its_state_and_its_classes():
    graph = graph_of(lambda state: {})
    assert langgraph.state_schema(graph)["properties"].keys() == {"trail", "point"}
    assert (Point.__module__, "Point") in langgraph.state_classes(graph)


async def test_a_checkpoint_with_its_deltas_inlined_holds_all_messages_with_ids():
    graph, config = graph_of(lambda state: {}, ThreadState), config_with(saver := InMemorySaver())
    for text in ("One", "Two"):
        await graph.ainvoke({"messages": [HumanMessage(text)]}, config)
    head = await saver.aget_tuple(config)
    assert "messages" not in head.checkpoint["channel_values"]
    await langgraph.inline_deltas(head, {"messages": graph.channels["messages"]}, saver)
    snapshot = head.checkpoint["channel_values"]["messages"]
    assert isinstance(snapshot, langgraph.DeltaSnapshot)
    assert bytes([EXT_DELTA_SNAPSHOT]) in JsonPlusSerializer().dumps_typed(snapshot)[1][:6]
    one, two = snapshot.value
    assert langgraph.messages_reducer([one, two], [[RemoveMessage(one.id)]]) == [two]


async def test_an_input_message_gets_the_id_that_its_run_and_place_give():
    config, run_id = config_with(InMemorySaver()), "0b9d6f0e-6f5c-4b5e-9a55-1f1d3c0a7e11"
    config["configurable"]["run_id"] = run_id
    state = await graph_of(lambda state: {}, ThreadState).ainvoke({"messages": ["One", "Two"]}, config)
    assert state["messages"][1].id == langgraph.input_message_id(run_id, "messages", 1)


def test_a_namespace_matches_with_wildcards():
    condition = MatchCondition("prefix", ("a", "*"))
    assert [langgraph.matches_namespace(condition, name) for name in (("a", "b", "c"), ("b", "a"))] == [
        True,
        False,
    ]


def test_a_tool_tells_whether_it_is_async():
    class Blocking(BaseTool):
        def _run(self): ...

    class Awaited(Blocking):
        async def _arun(self): ...

    async def awaited(): ...

    made = [tool("t", description="d")(function) for function in (lambda: None, awaited)]
    made += [kind(name="t", description="d") for kind in (Blocking, Awaited)]
    assert [*map(langchain.is_async, made)] == [False, True, False, True]


def test_a_hook_tells_whether_it_can_jump():
    assert langchain.can_jump(hook_config(can_jump_to=["end"])(lambda state, runtime: None))
    assert not langchain.can_jump(lambda state, runtime: None)


def test_the_most_specific_auth_handler_is_found():
    auth, handlers = Auth(), []
    assert (langgraph_sdk.authenticator_of(auth), langgraph_sdk.handler_for(auth, "threads", "read")) == (
        None,
        None,
    )
    for register in (auth.on.threads.read, auth.on.threads, auth.on, auth.authenticate):

        async def handler(ctx, value): ...

        handlers.append(handler)
        register(handler)
    asked = (("threads", "read"), ("threads", "delete"), ("crons", "read"))
    found = [langgraph_sdk.handler_for(auth, *each) for each in asked]
    assert [*found, langgraph_sdk.authenticator_of(auth)] == handlers


def test_a_factory_can_tell_a_run_from_a_read():
    shared = {"user": None, "store": InMemoryStore()}
    running = langgraph_sdk.ExecutionRuntime(access_context="threads.create_run", context={"a": 1}, **shared)
    assert running.execution_runtime.context == {"a": 1}
    assert langgraph_sdk.ReadRuntime(access_context="threads.read", **shared).execution_runtime is None


@pytest.mark.parametrize(
    "name", ["_astream", "_convert_chunk_to_generation_chunk", "_create_chat_result", "_get_request_payload"]
)
def test_the_methods_that_the_openai_model_overrides_take_the_same_arguments(name):
    def positional(kind):
        parameters = inspect.signature(getattr(kind, name)).parameters.values()
        return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    ours, theirs = positional(MergedChatOpenAI), positional(ChatOpenAI)
    assert name in vars(MergedChatOpenAI)
    assert ours[: len(theirs)] == theirs[: len(ours)]


def test_the_postgresql_saver_writes_through_the_cursor_that_it_is_given():
    tables, statements = PostgresTables.__new__(PostgresTables), Statements()
    tables.saver = PostgresSaver(None)
    config = {"configurable": {"thread_id": "t", "checkpoint_ns": "", "checkpoint_id": "1"}}
    tables.saver_onto(statements).put_writes(config, [("a", 1)], "task")
    assert ["INSERT INTO checkpoint_writes" in sql for sql, _ in statements.noted] == [True]


def test_procrastinates_table_has_the_columns_of_the_fence_and_a_retry_raises_its_attempts():
    schema = SchemaManager.get_schema()
    table = schema.partition("CREATE TABLE procrastinate_jobs (")[2].partition(");")[0]
    assert {"id", "attempts", "status", "args", "abort_requested"} <= {
        line.split()[0] for line in table.strip().splitlines()
    }
    assert (
        "attempts = attempts + 1"
        in schema.partition("FUNCTION procrastinate_retry_job_v2")[2].partition("$$;")[0]
    )
