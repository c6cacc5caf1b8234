"""What a hosted graph may do, or be asked, without harm to the server."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from langgraph_sdk.errors import UnprocessableEntityError
from support.chat import contents, new_thread, trail
from support.project.graphs import steps

pytestmark = pytest.mark.both_backends


@pytest.mark.parametrize("where", ["exit", "exit in an OS thread", "exit in a task", "keyboard"])
async def test_a_node_that_exits_fails_only_its_run(sdk, where):
    failed = await sdk.runs.wait(None, "steps", input=trail(where), raise_error=False)
    assert "tried to end the server's process" in failed["__error__"]["message"]
    assert await sdk.runs.wait(None, "steps", input=trail()) == trail("first", "second")


async def test_a_tool_that_exits_fails_only_its_call(chat, model):
    assert "SystemExit(3)" in await chat.call(model, "misbehave", how="exit")


@pytest.mark.parametrize(
    "command", [{"update": trail("given"), "goto": "second"}, {"goto": "first"}, {"update": trail("given")}]
)
async def test_a_command_as_a_first_run_does_what_it_does_in_the_library(sdk, command):
    in_library = steps.compile(checkpointer=InMemorySaver())
    expected = await in_library.ainvoke(Command(**command), {"configurable": {"thread_id": "t"}})
    assert await sdk.runs.wait(thread_id := await new_thread(sdk), "steps", command=command) == expected
    assert (await sdk.threads.get(thread_id))["values"] == expected
    assert await sdk.runs.wait(None, "steps", command=command) == expected


async def test_a_command_can_bring_the_agent_its_first_message(chat, model):
    script = model.script("Hello.")
    assert contents(await chat.say(command={"update": script.input})) == [script.text, "Hello."]
    assert await chat.contents() == [script.text, "Hello."]


async def test_a_first_run_has_nothing_to_resume(sdk):
    with pytest.raises(UnprocessableEntityError, match="nothing to resume"):
        await sdk.runs.create(await new_thread(sdk), "asking", command={"resume": "A"})


async def test_a_reducer_or_an_edge_that_exits_leaves_the_thread_usable(sdk):
    thread_id = await new_thread(sdk)
    failed = await sdk.runs.wait(thread_id, "exiting", input=trail("spoil"), raise_error=False)
    assert "SystemExit(3)" in failed["__error__"]["message"]
    with pytest.raises(UnprocessableEntityError):
        await sdk.threads.update_state(thread_id, trail("exit in the edge"), as_node="spoil")
    assert await sdk.runs.wait(thread_id, "exiting", input=trail("fine")) == trail("spoil", "fine")
