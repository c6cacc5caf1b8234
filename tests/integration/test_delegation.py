"""Sub-agents."""

import asyncio
import signal

import pytest
from support.chat import Chat, contents, streamed_text
from support.scripted_model import Reply
from support.server import eventually


def delegating(model, *parts, **more):
    return model.script(Reply(calls=[("task", {"prompt": part.text, **more}) for part in parts]), "All done.")


async def test_a_sub_agent_shares_the_workspace_and_its_tokens_count(chat, model):
    path = "/mnt/user-data/outputs/part.txt"
    part = model.script(
        Reply(calls=[("write_file", {"path": path, "content": "From below."})]),
        Reply(calls=[("present_files", {"filepaths": [path]})]),
        "Wrote it.",
    )
    run_id = await chat.start(delegating(model, part, subagent_type="bash"), context={"is_plan_mode": True})
    values = await chat.join(run_id)
    assert (contents(values)[2:], values["artifacts"]) == (["Wrote it.", "All done."], [path])
    assert [step["name"] for step in values["messages"][2]["artifact"]["steps"]] == [
        "write_file",
        "present_files",
    ]
    assert not {"task", "ask_clarification", "write_todos", "web_fetch"} & set(part.tools())
    run = await chat.run(run_id)
    assert (run["lead_agent_tokens"], run["subagent_tokens"], run["total_tokens"]) == (20, 30, 50)
    assert await chat.call(model, "read_file", path=path) == "From below."


async def test_its_events_are_namespaced_and_sent_only_on_request(client, model):
    for subgraphs in (False, True):
        chat, modes = await Chat.open(client), ["values", "updates", "messages-tuple"]
        events = await chat.stream(
            delegating(model, model.script("Inner words.")), stream_mode=modes, stream_subgraphs=subgraphs
        )
        assert streamed_text(events) == "All done."
        first = (await chat.messages())[0]["id"]
        assert {event.data["messages"][0]["id"] for event in events if event.event == "values"} == {first}
        inner = [event for event in events if "|" in event.event]
        assert bool(inner) == subgraphs
    tokens = [event for event in inner if event.event.startswith("messages|tools:")]
    assert "".join(event.data[0]["content"] for event in tokens) == "Inner words."
    assert tokens[0].data[1]["tool_call_id"] == (await chat.messages())[1]["tool_calls"][0]["id"]


async def test_they_run_together_within_bounds(server, chat, model):
    server.configure(middleware={"delegation": {"max_concurrent": 2, "max_total": 3}})
    parts = [model.script(Reply([f"Part {n}."], pause_after=0)) for n in range(4)]
    run_id = await chat.start(delegating(model, *parts), context={"max_concurrent_subagents": 10})
    await eventually(lambda: sum(bool(part.requests) for part in parts) == 2)
    await asyncio.sleep(0.2)  # A third must not start.
    assert sum(bool(part.requests) for part in parts) == 2
    for part in parts:
        part.replies[0].resume.set()
    assert contents(await chat.join(run_id))[2:6] == [
        "Part 0.",
        "Part 1.",
        "Part 2.",
        "Error: a turn can have 3 sub-agents. Do the rest yourself.",
    ]


async def test_a_slow_or_failing_one_is_reported_to_the_lead(server, chat, model):
    server.configure(middleware={"delegation": {"timeout_seconds": 1}})
    parts = model.script(Reply(calls=[("nap", {"seconds": 60})])), model.script(Reply("no", status=401))
    slow, failed, last = contents(await chat.say(delegating(model, *parts)))[2:]
    assert ("after 1 seconds" in slow, "refused the API key" in failed, last) == (True, True, "All done.")


async def test_a_cancel_reaches_it(chat, model, tmp_path):
    log = tmp_path / "log"
    part = model.script(Reply(calls=[("nap", {"seconds": 60, "log": str(log)})]), "Never.")
    run_id = await chat.start(delegating(model, part))
    await eventually(log.exists)
    await chat.cancel(run_id)
    assert contents(await chat.say(model.script("Next.")))[-1] == "Next."
    assert len(part.requests) == 1


async def test_it_is_under_the_same_approvals_and_resumes_where_it_was(server, chat, model):
    server.configure(middleware={"approval": {"tools": "add"}})
    parts = [
        model.script(Reply(calls=[("add", {"a": n, "b": 1})]), lambda body: body["messages"][-1]["content"])
        for n in (1, 2)
    ]
    assert len((await chat.say(delegating(model, *parts)))["__interrupt__"]) == 2
    done = await chat.say(command={"resume": {"decisions": [{"type": "approve"}, {"type": "reject"}]}})
    assert (contents(done)[2], "rejected" in contents(done)[3]) == ("2", True)
    assert [len(part.requests) for part in parts] == [2, 2]


@pytest.mark.slow
async def test_after_a_crash_it_goes_on_and_repeats_no_tool(own_server, model, tmp_path):
    server, log = own_server().start(), tmp_path / "log"
    chat = await Chat.open(await server.client())
    part = model.script(
        Reply(calls=[("nap", {"seconds": 60, "log": str(log)})]), lambda body: body["messages"][-1]["content"]
    )
    run_id = await chat.start(delegating(model, part))
    await eventually(log.exists)
    server.restart(signal.SIGKILL)
    assert "outcome is unknown" in contents(await chat.join(run_id))[2]
    assert log.read_text() == "ran\n"


async def test_a_run_switches_it_on_or_off(server, chat, model):
    await chat.say(script := model.script(), context={"subagent_enabled": False})
    assert "task" not in script.tools()
    server.configure(tools=[{"name": "ls"}])
    await chat.say(script := model.script(), context={"subagent_enabled": True})
    assert "task" in script.tools()
