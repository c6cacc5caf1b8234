"""The official SDK and RemoteGraph, unmodified, against a listening server."""

import json

import pytest
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_client, get_sync_client
from langgraph_sdk.errors import ConflictError, NotFoundError
from support.chat import AGENT, contents, streamed_text
from support.scripted_model import Reply, words
from support.server import eventually, free_port

pytestmark = pytest.mark.both_backends


async def test_a_streamed_conversation_with_the_sdk_as_it_comes(server, model):
    first, second = model.script(Reply(words(30), gap=0.002)), model.script("Again.")
    async with get_client(url=f"{server.url}/api/langgraph", api_key=await server.token()) as client:
        thread_id = (await client.threads.create())["thread_id"]
        created = []
        stream = client.runs.stream(
            thread_id,
            AGENT,
            input=first.input,
            stream_mode=["messages-tuple", "values"],
            on_run_created=created.append,
        )
        events = [part async for part in stream]
        values = await client.runs.wait(thread_id, AGENT, input=second.input)

    assert (events[0].event, events[0].data["run_id"]) == ("metadata", created[0]["run_id"])
    assert events[-1].data == {"run_id": created[0]["run_id"], "status": "success"}
    assert streamed_text(events) == "".join(words(30))
    assert contents(values) == [first.text, "".join(words(30)), second.text, "Again."]
    assert {e.data[0]["id"] for e in events if e.event == "messages"} == {values["messages"][1]["id"]}
    assert [message["role"] for message in second.requests[0]["messages"]] == [
        "system",
        "user",
        "assistant",
        "user",
    ]


async def test_the_sync_client(server, model):
    with get_sync_client(url=f"{server.url}/api", api_key=await server.token()) as client:
        assert contents(client.runs.wait(None, AGENT, input=model.script("Hi.").input))[-1] == "Hi."


async def test_a_tool_from_the_config_is_called(chat, model):
    script = model.script(Reply(calls=[("add", {"a": 2, "b": 3})]), "Five.")
    assert contents(await chat.say(script))[2:] == ["5", "Five."]
    assert "add" in [tool["function"]["name"] for tool in script.requests[0]["tools"]]


async def test_the_server_sets_the_runtime_context(chat, model):
    forged = {"thread_id": "other", "user_id": "other", "run_id": "other", "__pregel_checkpointer": None}
    script = model.script(Reply(calls=[("whoami", {})]), "Done.")
    run_id = await chat.start(script, config={"configurable": forged}, context={**forged, "colour": "red"})
    seen = json.loads(contents(await chat.join(run_id))[2])
    assert seen["thread_id"] == seen["configured_thread"] == chat.id
    assert seen["user_id"] == seen["identity"] != "other"
    assert (seen["run_id"], seen["colour"], seen["models"]) == (run_id, "red", ["scripted"])


async def test_an_interrupt_pauses_the_thread_and_resume_continues_it(chat, client, model):
    paused = await chat.say(model.script(Reply(calls=[("ask", {"question": "Which?"})]), "Thanks."))
    assert paused["__interrupt__"][0]["value"] == "Which?"
    thread = await client.threads.get(chat.id)
    assert thread["status"] == "interrupted"
    assert [found[0]["value"] for found in thread["interrupts"].values()] == ["Which?"]

    assert contents(await chat.say(command={"resume": "blue"}))[2:] == ["answer: blue", "Thanks."]
    assert await chat.status() == "idle"
    with pytest.raises(ConflictError, match="not waiting"):
        await chat.start(command={"resume": "again"})


async def test_a_breakpoint_pauses_until_a_run_without_input(chat, model):
    await chat.say(model.script(Reply(calls=[("add", {"a": 1, "b": 1})]), "Two."), interrupt_before=["tools"])
    assert (await chat.status(), (await chat.state())["next"]) == ("interrupted", ["tools"])
    assert contents(await chat.say())[-1] == "Two."


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
async def test_each_durability_stores_the_turn(chat, model, durability):
    await chat.say(model.script("One."), durability=durability)
    await chat.say(model.script("Two."), durability=durability)
    assert (await chat.contents())[1::2] == ["One.", "Two."]


async def test_remote_graph(server, model):
    remote = RemoteGraph(AGENT, url=f"{server.url}/api/langgraph", api_key=await server.token())
    config = {"configurable": {"thread_id": "remote-graph"}}
    script = model.script(Reply(calls=[("ask", {"question": "Sure?"})]), "Good.")

    await remote.ainvoke(script.input, config)
    assert (await remote.aget_state(config)).interrupts[0].value == "Sure?"
    chunks = [
        chunk async for chunk, _ in remote.astream(Command(resume="yes"), config, stream_mode="messages")
    ]
    assert "".join(chunk["content"] for chunk in chunks) == "answer: yesGood."
    await remote.aupdate_state(config, {"messages": [{"role": "assistant", "content": "Added."}]})
    history = [snapshot async for snapshot in remote.aget_state_history(config)]
    assert contents(history[0].values)[-2:] == ["Good.", "Added."]
    assert contents(await remote.ainvoke(model.script("AdvisoryLock.").input))[-1] == "AdvisoryLock."


async def test_a_stateless_run_leaves_no_thread(own_server, model):
    server = own_server(runs={"sweep_seconds": 0.1}, stream_bridge={"stream_ttl_seconds": 1}).start()
    client, http = await server.client(), await server.http()
    events = [part async for part in client.runs.stream(None, AGENT, input=model.script("Hi.").input)]
    thread_id, run_id = events[0].data["thread_id"], events[0].data["run_id"]
    assert contents(events[-2].data)[-1] == "Hi."
    assert await client.threads.search() == []
    with pytest.raises(NotFoundError):
        await client.threads.get(thread_id)

    async def swept():
        return (await http.get(f"/threads/{thread_id}/runs/{run_id}")).status_code == 404

    await eventually(swept)
    await client.runs.wait(None, AGENT, input=model.script().input, on_completion="keep")
    assert len(await client.threads.search()) == 1


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply("Incorrect key sk-test-secret", status=401), "refused the API key"),
        (Reply(status=404), "unknown to the provider"),
        (Reply(status=429), "rate limit"),
        (Reply(status=500), "fault at the provider"),
        (Reply(words(5), cut_after=3), "cut off"),
        (Reply(raw=b"<html>Log in to the proxy</html>"), "Log in to the proxy"),
        (Reply(raw=b'data: {"error": {"message": "Out of credit"}}\n\n'), "Out of credit"),
        (Reply(raw=b'data: {"choices": [{"delta": {"content": "half an"}}]}\n\n'), "cut off"),
        (Reply(raw=b"data: {broken\n\n"), "malformed"),
    ],
)
async def test_a_failed_model_call_says_what_to_do(chat, model, reply, advice):
    script = model.script(reply)
    events = await chat.stream(script)
    error = events[-2].data
    assert [event.event for event in events[-2:]] == ["error", "end"]
    assert error["error"] == error["name"] == "ModelCallError"
    assert advice in error["message"]
    assert "sk-test-secret" not in error["message"]
    assert (await chat.run(events[0].data["run_id"]))["status"] == await chat.status() == "error"
    assert await chat.contents() == [script.text, *filter(None, [streamed_text(events)])]
    assert contents(await chat.say(model.script("Back.")))[-1] == "Back."


async def test_wait_raises_when_the_model_cannot_be_reached(server, chat, model):
    server.configure(models=[model.entry(base_url=f"http://127.0.0.1:{free_port()}/v1", max_retries=0)])
    with pytest.raises(Exception, match=r"could not be reached. Check its `base_url`"):
        await chat.say(model.script())


async def test_assistants_list_the_lead_agent(client, model):
    (assistant,) = await client.assistants.search(graph_id=AGENT, metadata={"created_by": "system"})
    assert (
        assistant
        == await client.assistants.get(AGENT)
        == await client.assistants.get(assistant["assistant_id"])
    )
    assert await client.assistants.search(graph_id="other") == []
    assert (
        contents(await client.runs.wait(None, assistant["assistant_id"], input=model.script("Hi.").input))[-1]
        == "Hi."
    )
