"""MCP servers as the agent uses them, all of them real processes."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
from support.chat import Chat, contents
from support.extensions import is_gone, no_extensions_left, set_servers, stub  # noqa: F401
from support.scripted_model import Reply
from support.server import TESTS, eventually, free_port, wait_for_port

from sika.agent import make_lead_agent

FASTMCP = [sys.executable, str(TESTS / "support/mcp_server.py")]


async def statuses(http):
    return (await http.get("/mcp/status")).json()["servers"]


async def holding(chat, model, gate):
    """A run that is in the middle of a call, until the file `gate` exists."""
    run_id = await chat.start(model.script(Reply(calls=[("s_hold", {"gate": str(gate)})]), "Done."))
    await eventually(gate.with_suffix(".reached").exists)
    return run_id


@pytest.fixture
def remote():
    sse, http = free_port(), free_port()
    child = subprocess.Popen([*FASTMCP, str(sse), str(http)])
    try:
        for port in (sse, http):
            wait_for_port(port, child)
        yield f"http://127.0.0.1:{sse}/sse", f"http://127.0.0.1:{http}/mcp", child
    finally:
        child.kill()
        child.wait()


@pytest.mark.slow
async def test_servers_added_through_the_api_work_in_the_next_run_on_every_transport(
    server, http, client, chat, model, remote
):
    sse_url, http_url, child = remote
    server.configure(mcp={"allowed_commands": [sys.executable], "api_wait_seconds": 60})
    (server.folder / ".env").write_text("MCP_TOKEN=open-sesame")
    headers = {"Authorization": "Bearer $MCP_TOKEN"}
    servers = {
        "stdio": {"command": FASTMCP[0], "args": FASTMCP[1:]},
        "sse": {"url": sse_url, "headers": headers},
        "http": {"url": http_url, "headers": headers},
        "older": {"url": sse_url, "type": "http"},
        "astray": {"url": f"{http_url}/wrong"},
    }
    assert (await http.put("/mcp/config", json={"mcpServers": servers})).is_success
    for kind in ("stdio", "sse", "http", "older"):
        assert [await chat.call(model, f"{kind}_count", by=2) for _ in range(2)] == ["2", "4"], kind
    for kind in ("sse", "http"):
        assert await chat.call(model, f"{kind}_header", key="authorization") == "Bearer open-sesame"
        assert await (await Chat.open(client)).call(model, f"{kind}_count") == "1"
    found = await statuses(http)
    assert found["http"]["tools"][0] == {
        "name": "http_count",
        "description": "Add to this session's counter.",
    }
    assert "HTTP 404. Check its `url`" in found["astray"]["error"]

    await http.patch("/mcp/config", json={"server_name": "stdio", "enabled": False})
    await chat.say(script := model.script())
    assert ["stdio_count" in script.tools(), "http_count" in script.tools()] == [False, True]
    assert "not a valid tool" in await chat.call(model, "stdio_count")
    assert (await statuses(http))["stdio"] == {
        "status": "disabled",
        "error": None,
        "code": None,
        "warnings": [],
        "tools": [],
    }

    child.kill()
    child.wait()
    for kind in ("sse", "http"):
        assert "the connection was lost" in await chat.call(model, f"{kind}_count")
        assert "cannot be reached" in await chat.call(model, f"{kind}_count")
        assert (await statuses(http))[kind]["status"] == "error"


async def test_state_belongs_to_one_thread_and_outlasts_a_cancel(server, client, chat, model, tmp_path):
    set_servers(server, s=stub())
    assert [await chat.call(model, "s_count") for _ in range(2)] == ["1", "2"]
    assert await (await Chat.open(client)).call(model, "s_count") == "1"
    await chat.cancel(await holding(chat, model, tmp_path / "gate"))
    set_servers(server, s=stub(description="The same server."), other=stub())
    assert await chat.call(model, "s_count") == "3"

    await client.threads.delete(chat.id)
    stranger = await server.client(await server.new_token())
    await stranger.threads.create(thread_id=chat.id)
    assert await Chat(stranger, chat.id).call(model, "s_count") == "1"


async def test_a_change_closes_the_old_child_once_its_call_is_over(
    server, http, client, chat, model, tmp_path
):
    set_servers(server, s=stub())
    old = await chat.call(model, "s_pid")
    run_id = await holding(chat, model, gate := tmp_path / "gate")
    set_servers(server, s=stub(env={"NEW": "1"}))
    new = await (await Chat.open(client)).call(model, "s_pid")
    gate.touch()
    assert contents(await chat.join(run_id))[-2] == "released"
    await eventually(lambda: is_gone(old))
    assert not is_gone(new)
    await http.post("/mcp/cache/reset")
    await eventually(lambda: is_gone(new))


async def test_broken_servers_fail_by_themselves(server, http, chat, model):
    server.configure(mcp={"wait_seconds": 0})
    set_servers(
        server,
        silent=stub("silent", session_init_timeout=1000),
        late=stub("silent", session_init_timeout=0.2),
        exits=stub("exits", env={"KEY": "sk-hidden"}),
        missing={"command": "no-such-program"},
        closed={"url": f"http://127.0.0.1:{free_port()}/mcp"},
        unset=stub(env={"KEY": "$NOT_SET"}),
        wrong={"command": "npx", "args": "-y"},
        s=stub(),
    )

    async def settled():
        found = await statuses(http)
        return [name for name in found if found[name]["status"] == "connecting"] == ["silent"] and found

    found = await eventually(settled)
    assert await chat.call(model, "s_count") == "1"
    for name, problem in {
        "late": "did not answer within 0.2 seconds",
        "exits": "The key *** has expired.",
        "missing": "Cannot run 'no-such-program'",
        "closed": "cannot be reached",
        "unset": "extensions_config.json: mcpServers.unset.env.KEY: the variable NOT_SET is not set",
        "wrong": "extensions_config.json: mcpServers.wrong.args: Input should be a valid list",
    }.items():
        assert problem in found[name]["error"]
    assert "sk-hidden" not in server.log


async def test_the_admin_waits_for_a_slow_new_server_and_no_run_does(server, http, chat, model, tmp_path):
    patient = {"allowed_commands": [sys.executable], "wait_seconds": 1000, "api_wait_seconds": 1000}
    server.configure(mcp=patient)
    gate = tmp_path / "gate"
    body = {"mcp_servers": {"s": stub(env={"START_GATE": str(gate)}, session_init_timeout=1000)}}
    adding = asyncio.create_task(http.put("/mcp/config", json=body))
    await eventually(gate.with_suffix(".reached").exists)
    await chat.say(meanwhile := model.script())
    server.configure(mcp=patient | {"wait_seconds": 0})
    assert not adding.done()
    gate.touch()
    await adding
    await chat.say(after := model.script())
    assert ["s_count" in meanwhile.tools(), "s_count" in after.tools()] == [False, True]


async def test_after_a_reset_runs_wait_only_for_servers_that_worked(server, http, chat, model):
    server.configure(mcp={"wait_seconds": 0})
    set_servers(server, s=stub(), silent=stub("silent", session_init_timeout=1000))
    assert await chat.call(model, "s_count") == "1"
    server.configure(mcp={"wait_seconds": 1000, "api_wait_seconds": 0})
    assert (await http.post("/mcp/cache/reset")).is_success
    await chat.say(script := model.script())
    assert "s_count" in script.tools()


async def test_a_failed_server_is_tried_again(server, http, tmp_path):
    server.configure(mcp={"retry_seconds": 0.1})
    set_servers(server, s=stub("modern", cwd=str(tmp_path / "later")))

    async def has(status):
        return (await statuses(http))["s"]["status"] == status

    await eventually(lambda: has("error"))
    (tmp_path / "later").mkdir()
    await eventually(lambda: has("connected"))


async def test_a_check_leaves_a_running_program_alone_and_finds_one_that_cannot_come_back(
    server, http, chat, model, tmp_path
):
    async def checked():
        found = (await http.get("/mcp/status", params={"check": True})).json()["servers"]["s"]
        return found["status"], found["code"]

    (folder := tmp_path / "own").mkdir()
    set_servers(server, s=stub(cwd=str(folder)))
    assert await chat.call(model, "s_count") == "1"
    folder.rmdir()
    assert await checked() == ("connected", None)
    assert await chat.call(model, "s_count") == "2"
    await chat.call(model, "s_crash")
    assert (await checked())[0] != "connected"

    async def has_failed():
        return await checked() == ("error", "mcp_failed")

    await eventually(has_failed)


async def test_a_failed_call_is_explained_and_the_next_one_works(server, chat, model, tmp_path):
    set_servers(server, s=stub(tool_call_timeout=1))
    assert await chat.call(model, "s_count") == "1"
    assert "unexpected keyword argument 'x'" in await chat.call(model, "s_count", x=1)
    failure = {"content": [{"type": "text", "text": "No such row."}], "isError": True}
    assert await chat.call(model, "s_give", result=failure) == "Error: MCP server 's': No such row."
    assert "no result within 1 seconds" in await chat.call(model, "s_hold", gate=str(tmp_path / "never"))
    assert await chat.call(model, "s_count") == "2"
    assert "the connection was lost" in await chat.call(model, "s_crash")
    assert await chat.call(model, "s_count") == "1"


async def test_names_arguments_and_results_of_any_kind_get_through(server, chat, model):
    set_servers(server, **{"my server": stub(), "bare": stub(tool_name_prefix=False)})
    await chat.say(script := model.script())
    (odd,) = (name for name in script.tools() if name.startswith("my_server_odd_name_"))
    assert (len(odd), await chat.call(model, odd)) == (64, "odd")
    assert script.tools().count("ls") == 1
    assert "/mnt/user-data" in await chat.call(model, "ls")
    arguments = {"config": {"a": 1}, "self": 2, "callbacks": 3, "run_manager": 4, "runtime": "报告"}
    values = await chat.say(model.script(Reply(calls=[("echo", arguments)]), "Done."))
    assert json.loads(contents(values)[-2]) == arguments

    assert await chat.call(model, "give", result={"content": [], "structuredContent": {"a": 1}}) == '{"a": 1}'
    for text, structured, expected in [
        ("Found 2 rows.", {"rows": ["甲", "b"]}, 'Found 2 rows.\n{"rows": ["甲", "b"]}'),
        ('{"b":2,"a":1}', {"a": 1, "b": 2}, '{"b":2,"a":1}'),
        ("Hello.", {"result": "Hello."}, "Hello."),
    ]:
        both = {"content": [{"type": "text", "text": text}], "structuredContent": structured}
        assert await chat.call(model, "give", result=both) == expected
    media = [{"type": kind, "data": "aGk=", "mimeType": f"{kind}/png"} for kind in ("image", "audio")]
    saved = await chat.call(model, "give", result={"content": media, "structuredContent": media[0]})
    assert "aGk=" not in saved
    assert saved.count("was saved as /mnt/user-data/outputs/mcp/") == 2
    assert [file.read_bytes() for file in server.user_data(chat.id).glob("outputs/mcp/*")] == [b"hi"] * 2
    assert ".tool-results" in await chat.call(model, "echo", long="x" * 20_000)


async def test_a_child_gets_only_its_own_environment(server, chat, model):
    (server.folder / ".env").write_text("GIVEN=yes\nWITHHELD=no")
    set_servers(
        server, s=stub(env={"A": "$GIVEN", "B": "${env:GIVEN}/${NONE:-x}", "C": "pa$word", "D": True})
    )
    seen = json.loads(await chat.call(model, "s_environment"))
    for name in ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LC_CTYPE"):
        seen.pop(name, None)
    assert seen == {"A": "yes", "B": "yes/x", "C": "pa$word", "D": "true"}


async def test_tool_groups_choose_servers_and_sub_agents_share_the_session(server, chat, model):
    set_servers(server, a=stub(), b=stub())
    for groups, offered in ((["mcp"], ["a_pid", "b_pid"]), (["mcp:b"], ["b_pid"]), (["web"], [])):
        script = model.script(Reply(calls=[("a_pid", {})]), "Done.")
        values = await chat.say(script, context={"tool_groups": groups})
        assert [name for name in script.tools() if name.endswith("_pid")] == offered
        assert contents(values)[-2].isdecimal() == ("a_pid" in offered)
    part = model.script(Reply(calls=[("a_count", {})]), "Counted.")
    assert await chat.call(model, "task", prompt=part.text) == "Counted."
    assert await chat.call(model, "a_count") == "2"


async def test_idle_and_surplus_sessions_close(server, client, chat, model):
    server.configure(mcp={"max_sessions": 1})
    set_servers(server, s=stub())
    first, other = await chat.call(model, "s_pid"), await Chat.open(client)
    server.configure(mcp={"max_sessions": 1, "idle_seconds": 0.2})
    second = await other.call(model, "s_pid")
    await eventually(lambda: is_gone(first) and is_gone(second))
    assert await chat.call(model, "s_count") == "1"


@pytest.mark.slow
async def test_no_child_outlives_the_server_and_no_call_is_repeated(own_server, model, tmp_path):
    server = own_server(middleware={"approval": {"tools": ["s_count"]}})
    set_servers(server, s=stub("stubborn"))
    client = await server.start().client()
    chat, paused = await Chat.open(client), await Chat.open(client)
    assert "__interrupt__" in await paused.say(model.script(Reply(calls=[("s_count", {})]), "Done."))
    pids = [await chat.call(model, name) for name in ("s_pid", "s_detach")]
    run_id = await holding(chat, model, tmp_path / "gate")

    server.restart(signal.SIGKILL)
    await eventually(lambda: all(map(is_gone, pids)))
    approved = await paused.say(command={"resume": {"decisions": [{"type": "approve"}]}})
    assert contents(approved)[-2] == "1"
    assert "outcome is unknown" in contents(await chat.join(run_id))[-2]

    pids = [await paused.call(model, name) for name in ("s_pid", "s_detach")]
    server.stop()
    assert all(map(is_gone, pids))


def test_the_agent_has_its_extensions_with_no_server(own_server, model, monkeypatch):
    files = own_server()
    set_servers(files, s=stub())
    monkeypatch.chdir(files.folder)
    script = model.script(Reply(calls=[("s_pid", {})]), "Done.")
    pid = asyncio.run(make_lead_agent().ainvoke(script.input))["messages"][-2].content
    asyncio.run(eventually(lambda: is_gone(pid)))
    assert "data-analysis" in script.system()


async def test_among_many_tools_the_model_looks_one_up_and_approval_still_holds(server, chat, model):
    schemas = {f"list_thing_{number}": {} for number in range(200)}
    schemas["createInvoice"] = {"properties": {"amount": {"type": "number"}}}
    set_servers(server, s=stub(env={"SCHEMAS": json.dumps(schemas)}))
    server.configure(middleware={"approval": {"tools": ["s_create*"]}})
    script = model.script(
        Reply(calls=[("find_tools", {"query": "create invoices"})]),
        Reply(calls=[("call_tool", {"name": "s_createInvoice", "arguments": {"amount": 5}})]),
        "Done.",
    )
    (pause,) = (await chat.say(script))["__interrupt__"]
    (asked,) = pause["value"]["action_requests"]
    assert (asked["name"], asked["args"]) == ("s_createInvoice", {"amount": 5})
    values = await chat.say(command={"resume": {"decisions": [{"type": "approve"}]}})
    found, _, result, _ = contents(values)[2:]
    assert (json.loads(found)["parameters"]["properties"], result) == (
        {"amount": {"type": "number"}},
        '{"amount": 5}',
    )
    assert [name for name in script.tools(-1) if "tool" in name or name[:2] == "s_"] == [
        "find_tools",
        "call_tool",
    ]
    assert "- s (211 tools): s_count, s_crash, s_createInvoice" in script.system()
    assert "not a valid tool" in await chat.call(model, "call_tool", name="s_gone")
    assert "arguments" in await chat.call(model, "call_tool", name="s_echo", arguments="[1]")
    assert "Call other tools directly" in await chat.call(model, "call_tool", name="ls")

    buffered = model.script(Reply(calls=[("call_tool", {"name": "s_count"})]), "Done.")
    assert "not a valid tool" in contents(await chat.say(buffered, context={"tool_groups": ["web"]}))[-2]
