"""A hosted graph as a node of a graph that runs elsewhere."""

import uuid

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command
from support.chat import trail
from support.project.graphs import Trail
from support.scripted_model import Reply, words


@pytest.fixture
def config():
    return {"configurable": {"thread_id": str(uuid.uuid4())}}


def parent_of(remote, state=Trail):
    builder = StateGraph(state).add_node("remote", remote)
    return builder.add_edge(START, "remote").compile(checkpointer=InMemorySaver())


async def test_an_interrupt_passes_through_and_is_answered(sdk, config):
    remote = RemoteGraph("asking", client=sdk)
    parent = parent_of(remote)
    paused = await parent.ainvoke(trail(), config)
    (asked,) = paused["__interrupt__"]
    assert asked.value == "Which?"
    assert (await remote.aget_state(config)).tasks[0].name == "question"
    assert (await parent.ainvoke(None, config))["__interrupt__"] == [asked]
    assert await parent.ainvoke(Command(resume={asked.id: "this"}), config) == trail("answer: this")


async def test_the_lead_agents_question_passes_through_and_its_input_is_not_doubled(sdk, config, model):
    parent = parent_of(RemoteGraph("lead_agent", client=sdk), MessagesState)
    script = model.script(Reply(calls=[("ask_clarification", {"question": "Which?"})]), "Done.")
    (asked,) = (await parent.ainvoke(script.input, config))["__interrupt__"]
    answered = await parent.ainvoke(Command(resume={asked.id: "This."}), config)
    assert [message.type for message in answered["messages"]] == ["human", "ai", "tool", "ai"]
    assert "This." in answered["messages"][2].text


async def test_the_lead_agents_tokens_reach_the_parents_stream(sdk, config, model):
    parent = parent_of(RemoteGraph("lead_agent", client=sdk), MessagesState)
    stream = parent.astream(
        model.script(Reply(words(5))).input, config, stream_mode="messages", subgraphs=True
    )
    chunks = [message async for namespace, (message, _) in stream if namespace]
    assert "".join(chunk["content"] for chunk in chunks) == "".join(words(5))


async def test_a_command_for_the_parent_reaches_it(sdk, config):
    with pytest.raises(ParentCommand) as raised:
        await RemoteGraph("handing_up", client=sdk).ainvoke(trail(), config)
    assert raised.value.args[0] == Command(graph=Command.PARENT, goto="after", update=trail("handed up"))


async def test_state_history_drawing_and_failure(sdk, config):
    remote = RemoteGraph("steps", client=sdk)
    assert await remote.ainvoke(trail(), config) == trail("first", "second")
    await remote.aupdate_state(config, trail("edit"))
    history = [state async for state in remote.aget_state_history(config)]
    assert history[0].values == trail("first", "second", "edit")
    assert "first --> second" in (await remote.aget_graph()).draw_mermaid()
    with pytest.raises(RemoteException, match="told to fail"):
        await remote.ainvoke(trail("fail"), config)
