"""The agents as MCP tools, with FastMCP's client, in the protocol of 2026 and in the one before."""

import asyncio
import base64

import httpx
import pytest
from fastmcp import Client
from support.knowledge import User
from support.scripted_model import Reply, in_turn, text_of, words
from support.server import eventually
from support.web import handing_over

AGENT = "lead_agent"


def client_of(server, token, **more):
    return Client(f"{server.url}/api/mcp", auth=token, verify=False, **more)


@pytest.fixture
async def user(server):
    return await User.new(server)


@pytest.fixture(params=["auto", "legacy"])
async def connect(request, server, user):
    return lambda: client_of(server, user.account.token, mode=request.param)


async def call(client, tool=AGENT, **arguments):
    return (await client.call_tool(tool, arguments)).structured_content


@pytest.mark.both_backends
async def test_a_call_takes_files_reports_progress_and_gives_links(connect, user, model):
    read = Reply(calls=[("read_file", {"path": "/mnt/user-data/uploads/in.txt"})])
    script, reports = model.script(read, *handing_over({"out.txt": "Pears."}), "Done."), []
    files = [{"name": "in.txt", "base64": base64.b64encode(b"Quinces.").decode()}]

    async def on_progress(progress, total, message):
        reports.append((progress, message))

    async with connect() as client:
        result = await client.call_tool(
            AGENT, {"message": script.text, "files": files}, progress_handler=on_progress
        )
        text, _, link = result.content
        assert (text.text, httpx.get(str(link.uri), verify=False).text) == ("Done.", "Pears.")
        assert "Quinces." in text_of(script.requests[1]["messages"][-1])
        assert {"Using read_file", "Using present_files"} <= {message for _, message in reports}
        assert [progress for progress, _ in reports] == [*range(len(reports))]

        thread_id = result.structured_content["thread_id"]
        await call(client, message=(follow_up := model.script()).text, thread_id=thread_id)
        assert "Done." in str(follow_up.requests)
    assert [thread["thread_id"] for thread in await user.client.threads.search()] == [thread_id]


@pytest.mark.both_backends
async def test_cancelling_a_call_stops_its_run_and_no_other(connect, user, model):
    replies = [Reply(["First ", "second."], pause_after=1) for _ in range(2)]
    scripts = [model.script(reply) for reply in replies]

    async def statuses():
        return {run["status"] for run in await user.call("GET", "/runs")} == {"interrupted", "running"}

    # Both calls have the same request id.
    async with connect() as one, connect() as other:
        stopped, kept = (
            asyncio.create_task(call(client, message=script.text))
            for client, script in zip((one, other), scripts, strict=True)
        )
        await eventually(lambda: all(script.requests for script in scripts))
        stopped.cancel()
        await eventually(statuses)
        replies[1].resume.set()
        assert (await kept)["text"] == "First second."


async def test_an_approval_is_asked_and_answered(server, connect, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    script = model.script(Reply(calls=[("add", {"a": 1, "b": 2})]), "Three.")
    async with connect() as client:
        asked = await call(client, message=script.text)
        assert asked["status"] == "input_required"
        assert asked["questions"][0]["value"]["action_requests"][0]["name"] == "add"
        answered = await call(client, message="yes", thread_id=asked["thread_id"])
    assert (answered["status"], answered["text"]) == ("completed", "Three.")
    assert text_of(script.requests[-1]["messages"][-1]) == "3"


async def test_each_user_has_their_own_tools(server, connect, user, model):
    await user.call("POST", "/agents", {"name": "poet", "description": "Writes verse."})
    for name in ("诗人", "作家"):
        await user.client.assistants.create(AGENT, name=name, context={"soul": f"You are {name}."})
    async with connect() as client, client_of(server, await server.new_token()) as other:
        tools = {tool.title: tool for tool in await client.list_tools()}
        assert tools["poet"].description == "Writes verse."
        await call(client, tools["作家"].name, message=(script := model.script()).text)
        assert "You are 作家." in script.system()
        assert "poet" not in [tool.name for tool in await other.list_tools()]
        assert (await other.call_tool("poet", {"message": "Hi."}, raise_on_error=False)).is_error


async def test_bad_arguments_and_failures_are_errors_that_name_the_cause(server, connect, model):
    theirs = await (await server.client()).threads.create()
    cases = [
        ({"message": " "}, "send some text"),
        ({"message": "Hi.", "colour": "red"}, "colour"),
        ({"message": "Hi.", "files": [{"name": "a", "base64": "?"}]}, "files[0].base64"),
        ({"message": "Hi.", "thread_id": theirs["thread_id"]}, "not found"),
        ({"message": model.script(Reply("No.", status=400)).text}, "The run failed"),
    ]
    async with connect() as client:
        for arguments, cause in cases:
            result = await client.call_tool(AGENT, arguments, raise_on_error=False)
            assert (result.is_error, cause in result.content[-1].text) == (True, True), result


async def test_very_many_files_are_refused_by_their_count(server, user):
    async with client_of(server, user.account.token) as client:
        arguments = {"message": "Hi.", "files": [{"name": "a", "base64": ""}] * 1001}
        result = await client.call_tool(AGENT, arguments, raise_on_error=False)
    assert (result.is_error, "at most 1000" in result.content[0].text) == (True, True)


async def test_a_hosted_graph_is_a_tool_with_its_own_schema(host):
    async with client_of(host, await host.new_token()) as client:
        schemas = {tool.name: tool.input_schema for tool in await client.list_tools()}
        assert (
            "point" in schemas["typed"]["properties"]["input"]["properties"],
            "Point" in schemas["typed"]["$defs"],
        ) == (True, True)
        assert (await call(client, "echo", message="Hi."))["text"] == "echo: Hi."
        assert (await call(client, "typed", input={"point": {"x": 1}}))["output"]["point"] == {"x": 2}
        asked = await call(client, "asking", input={"trail": []})
        assert (asked["status"], asked["text"]) == ("input_required", "Which?")
        answered = await call(client, "asking", message="This.", thread_id=asked["thread_id"])
        assert answered["output"] == {"trail": ["answer: This."]}
        assert (await client.call_tool("broken", {"message": "Hi."}, raise_on_error=False)).is_error


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.slow
async def test_a_shutdown_ends_the_call_but_not_the_run(own_server, model, mode):
    server = own_server(runs={"drain_seconds": 1}).start()
    user, script = (
        await User.new(server),
        model.script(in_turn(Reply(["A", "B"], pause_after=1), "Finished.")),
    )

    async def calling():
        async with client_of(server, user.account.token, mode=mode) as client:
            await call(client, message=script.text)

    waiting = asyncio.create_task(calling())
    await eventually(lambda: script.requests)
    await asyncio.to_thread(server.restart)
    assert isinstance((await asyncio.gather(waiting, return_exceptions=True))[0], Exception)

    async def ended():
        return (status := (await user.call("GET", "/runs"))[0]["status"]) not in (
            "pending",
            "running",
        ) and status

    assert await eventually(ended) == "success"


@pytest.mark.slow
async def test_a_call_that_ends_while_the_server_drains_gets_its_answer(own_server, model):
    server = own_server(runs={"drain_seconds": 60}).start()
    user, reply = await User.new(server), Reply(words(8), gap=0.1, pause_after=0)
    script = model.script(reply)
    params = {"name": AGENT, "arguments": {"message": script.text}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    waiting = asyncio.create_task(
        user.http.post("/mcp", json=body, headers={"Accept": "application/json, text/event-stream"})
    )
    await eventually(lambda: script.requests)
    server.process.terminate()
    reply.resume.set()
    assert '"status":"completed"' in (await waiting).text
    await asyncio.to_thread(server.process.wait, 60)
