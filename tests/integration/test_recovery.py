"""What survives SIGTERM and kill -9."""

import asyncio
import os
import shutil
import signal

import httpx
import pytest
from support.chat import Chat, contents, new_thread, streamed_text, trail
from support.scripted_model import Reply, words
from support.server import eventually, is_listening

WHOLE = "".join(words(50))


@pytest.mark.slow
async def test_kill_mid_answer_loses_no_accepted_message(own_server, model):
    server = own_server().start()
    client = await server.client()
    chat, paused = await Chat.open(client), await Chat.open(client)
    await paused.say(model.script(Reply(calls=[("ask", {"question": "Sure?"})]), "Good."))
    reply = Reply(words(50), pause_after=10)
    done, cut, queued = model.script("Done."), model.script(reply), model.script("Queued.")
    runs = [await chat.start(script, multitask_strategy="enqueue") for script in (done, cut, queued)]
    seen = await chat.follow(runs[1], until="w9")

    server.restart(signal.SIGKILL)
    rejoined = []
    rejoining = asyncio.create_task(chat.follow(runs[1], into=rejoined, last_event_id=seen[-1].id))
    await eventually(lambda: rejoined)
    reply.resume.set()

    await rejoining
    assert [event.event for event in rejoined[:3]] == ["gap", "values", "metadata"]
    assert (rejoined[2].data["attempt"], streamed_text(rejoined)) == (2, WHOLE)
    assert int(rejoined[2].id) > int(seen[-1].id)
    assert contents(await chat.join(runs[2])) == [done.text, "Done.", cut.text, WHOLE, queued.text, "Queued."]
    assert [run["status"] for run in await client.runs.list(chat.id)] == ["success"] * 3
    assert contents(await chat.join(runs[0])) == [done.text, "Done."]
    if not server.backend:  # Redis still has its events.
        assert [event.event for event in await chat.follow(runs[0])] == ["gap", "values", "end"]
    assert contents(await paused.say(command={"resume": "yes"}))[-2:] == ["answer: yes", "Good."]


@pytest.mark.slow
async def test_kill_just_after_acceptance_loses_and_doubles_nothing(own_server, model):
    server = own_server().start()
    client = await server.client()
    chats = [await Chat.open(client) for _ in range(20)]
    scripts = [model.script("Answer.") for _ in chats]
    runs = await asyncio.gather(*(chat.start(script) for chat, script in zip(chats, scripts, strict=True)))
    server.restart(signal.SIGKILL)
    for chat, script, run_id in zip(chats, scripts, runs, strict=True):
        assert contents(await chat.join(run_id)) == [script.text, "Answer."]


@pytest.mark.slow
async def test_sigterm_lets_short_runs_end_and_sets_long_ones_aside(own_server, model):
    server = own_server(runs={"drain_seconds": 2}).start()
    client, http = await server.client(), await server.http()
    short, long = await Chat.open(client), await Chat.open(client)
    short_reply, long_reply = Reply(words(50), pause_after=10), Reply(words(50), pause_after=10)
    short_run, long_run = (
        await short.start(model.script(short_reply)),
        await long.start(model.script(long_reply)),
    )
    await short.follow(short_run, until="w9")

    async with http.stream("GET", f"/threads/{long.id}/runs/{long_run}/stream") as response:
        server.process.terminate()
        await eventually(lambda: not is_listening(server.port))
        short_reply.resume.set()
        with pytest.raises(httpx.RemoteProtocolError):
            await response.aread()
    assert server.process.wait(30) == 0
    assert "Traceback" not in server.log
    stored = {row[0]: row[1:] for row in server.sql("SELECT run_id, status, stop_reason FROM runs")}
    assert stored == {short_run: ("success", None), long_run: ("pending", "shutdown")}

    long_reply.resume.set()
    server.start()
    assert contents(await long.join(long_run))[1:] == [WHOLE]


@pytest.mark.slow
async def test_the_sdk_rides_out_a_restart_by_itself(own_server, model):
    server = own_server(runs={"drain_seconds": 0}).start()
    chat = await Chat.open(await server.client())
    reply = Reply(words(50), pause_after=10)
    script = model.script(reply)
    streaming = asyncio.create_task(chat.stream(script, stream_mode="values"))
    await eventually(lambda: script.requests)
    server.stop()
    reply.resume.set()
    server.start()
    events = await streaming
    assert (contents(events[-2].data), events[-1].data["status"]) == ([script.text, WHOLE], "success")


@pytest.mark.slow
async def test_after_crashes_a_run_can_be_cancelled_or_gives_up_and_frees_its_thread(own_server, model):
    server = own_server(runs={"max_attempts": 2}).start()
    client = await server.client()
    cancelled, rolled_back, doomed = [await Chat.open(client) for _ in range(3)]
    await rolled_back.say(model.script("Kept."))
    scripts = [model.script(Reply(pause_after=0)) for _ in range(3)]
    runs = [
        await chat.start(script)
        for chat, script in zip((cancelled, rolled_back, doomed), scripts, strict=True)
    ]
    await eventually(lambda: all(script.requests for script in scripts))
    # A read brings the run's checkpoints to the disk, so both crashes are at the same one.
    assert (await doomed.state())["next"] == ["model"]

    server.restart(signal.SIGKILL)
    await cancelled.cancel(runs[0])
    await rolled_back.cancel(runs[1], "rollback")
    await eventually(lambda: len(scripts[2].requests) == 2)
    server.restart(signal.SIGKILL)

    assert "2 attempts" in (await doomed.follow(runs[2]))[-2].data["message"]
    assert [await chat.status() for chat in (cancelled, rolled_back, doomed)] == ["idle", "idle", "error"]
    assert (await rolled_back.contents())[1:] == ["Kept."]
    for chat, script in ((cancelled, scripts[0]), (doomed, scripts[2])):
        assert contents(await chat.say(model.script("Next.")))[::2] == [script.text, "Next."]


@pytest.mark.slow
@pytest.mark.both_backends
async def test_clean_restarts_use_up_no_attempts(own_server, model):
    server = own_server(runs={"drain_seconds": 0, "max_attempts": 1}).start()
    chat = await Chat.open(await server.client())
    script = model.script(reply := Reply(words(50), pause_after=10))
    run_id = await chat.start(script)
    for attempt in (1, 2, 3):
        await eventually(lambda attempt=attempt: len(script.requests) == attempt)
        server.restart()
    reply.resume.set()
    assert contents(await chat.join(run_id)) == [script.text, WHOLE]
    assert (await chat.run(run_id))["attempt"] == 4


@pytest.mark.slow
@pytest.mark.both_backends
async def test_a_finished_step_clears_the_count_of_crashes(own_server, model):
    server = own_server(runs={"max_attempts": 2}).start()
    chat = await Chat.open(await server.client())
    steps = [Reply("Adding.", calls=[("add", {"a": n, "b": 1})], pause_after=0) for n in range(3)]
    script = model.script(*steps, "Done.")
    run_id = await chat.start(script)
    for number, step in enumerate(steps):

        async def is_stored(number=number):
            state = await chat.state()
            return (len(contents(state["values"])), state["next"]) == (1 + 2 * number, ["model"])

        await eventually(is_stored)
        server.restart(signal.SIGKILL)
        step.resume.set()
    assert contents(await chat.join(run_id))[2::2] == ["1", "2", "3"]
    assert (await chat.run(run_id))["status"] == "success"


@pytest.mark.slow
async def test_a_run_ends_before_its_event_ids_reach_those_of_the_next(own_server, model):
    server = own_server(runs={"drain_seconds": 0}).start()
    chat = await Chat.open(await server.client())
    script = model.script(Reply(words(50), pause_after=10))
    run_id = await chat.start(script)
    first = await chat.follow(run_id, until="w9")
    assert first[0].id == "10100000001"  # as 0.1.0 numbers it
    server.stop()
    server.sql("UPDATE runs SET attempt = 98")
    server.start()
    *_, error, end = await chat.follow(run_id)
    assert (error.data["code"], "98 attempts" in error.data["message"]) == ("attempts_exhausted", True)
    assert int(first[-1].id) < int(end.id) < 2 * 10**10 < int((await chat.stream(model.script()))[0].id)


SLOW_EDGE = """
import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from support.tools import _pass, nap


class Trail(TypedDict):
    trail: Annotated[list, operator.add]


async def route(state):
    await nap(0, log="routing")
    await _pass("gate")
    return "second"


graph = StateGraph(Trail).add_edge(START, "first").add_conditional_edges("first", route, ["second"])
for name in ("first", "second"):
    graph.add_node(name, lambda state, name=name: {"trail": [name]})
"""


@pytest.mark.slow
@pytest.mark.parametrize("durability", ["async", "exit"])
async def test_a_stop_between_a_node_and_its_edge_does_not_end_the_run_there(
    own_server, tmp_path, durability
):
    (tmp_path / "slow_edge.py").write_text(SLOW_EDGE)
    (tmp_path / "langgraph.json").write_text('{"graphs": {"slow_edge": "./slow_edge.py:graph"}}')
    server = own_server(runs={"drain_seconds": 0}, arguments=["--graphs", "langgraph.json"]).start()
    client = await server.client()
    thread_id = await new_thread(client)
    run = await client.runs.create(thread_id, "slow_edge", input=trail(), durability=durability)
    await eventually((tmp_path / "routing").exists)
    server.restart()
    (tmp_path / "gate").touch()
    assert await client.runs.join(thread_id, run["run_id"]) == trail("first", "second")


@pytest.mark.slow
async def test_a_slow_rollback_holds_the_thread_and_stays_undone(own_server, model, tmp_path):
    server = own_server().start()
    chat = await Chat.open(await server.client())
    log = tmp_path / "nap.log"
    first, third = model.script("One."), model.script("Three.")
    await chat.say(first)
    second = await chat.start(
        model.script(Reply(calls=[("nap", {"seconds": 60, "slow_to_stop": 1, "log": str(log)})]))
    )
    await eventually(log.exists)

    await chat.cancel(second, "rollback", wait=False)
    assert await chat.status() == "busy"
    expected = [first.text, "One.", third.text, "Three."]
    assert contents(await chat.say(third, multitask_strategy="enqueue")) == expected
    server.restart()
    assert await chat.contents() == expected


async def test_the_sweep_takes_up_a_run_that_no_task_has_and_respects_its_breakpoint(own_server, model):
    server = own_server(runs={"sweep_seconds": 0.2}).start()
    chat = await Chat.open(await server.client())
    await chat.say(model.script(Reply(calls=[("add", {"a": 1, "b": 1})])), interrupt_before=["tools"])
    (run,) = await chat.client.runs.list(chat.id)
    server.sql("UPDATE threads SET status = 'busy'")
    server.sql("UPDATE runs SET status = 'running'")
    await chat.join(run["run_id"])
    assert (await chat.status(), (await chat.state())["next"]) == ("interrupted", ["tools"])


async def test_a_tool_in_flight_at_a_crash_is_not_run_again_unseen(own_server, model, tmp_path):
    server = own_server().start()
    client, runs = await server.client(), []
    for durability in ("async", "exit"):
        chat, log = await Chat.open(client), tmp_path / f"{durability}.log"
        script = model.script(Reply(calls=[("nap", {"seconds": 60, "log": str(log)})]), "Noted.")
        runs.append((chat, log, await chat.start(script, durability=durability)))
        await eventually(log.exists)
    server.restart(signal.SIGKILL)
    for chat, log, run_id in runs:
        *_, result, answer = contents(await chat.join(run_id))
        assert ("outcome is unknown" in result, answer, log.read_text()) == (True, "Noted.", "ran\n")


@pytest.mark.slow
@pytest.mark.sqlite_only
async def test_a_stop_that_a_crash_cut_short_doubles_nothing(own_server, model, tmp_path):
    server = own_server().start()
    client, stopped = await server.client(), []
    for unwritten in range(3):
        chat, log = await Chat.open(client), tmp_path / f"{unwritten}.log"
        script = model.script(Reply(calls=[("nap", {"seconds": 60, "log": str(log)})]), "Noted.")
        run_id = await chat.start(script)
        await eventually(log.exists)
        await client.runs.cancel(chat.id, run_id, wait=True)
        stopped.append((unwritten, chat, run_id, log, await chat.contents()))
    server.stop()
    # As if it had been killed before each of the stop's two checkpoints, and before the run's end.
    for unwritten, chat, *_ in stopped:
        own = f"FROM checkpoints WHERE thread_id = '{chat.id}'"
        newest = f"SELECT checkpoint_id {own} ORDER BY checkpoint_id DESC LIMIT {unwritten}"
        server.sql(f"DELETE FROM writes WHERE checkpoint_id IN ({newest})", "checkpoints.db")
        server.sql(f"DELETE {own} AND checkpoint_id IN ({newest})", "checkpoints.db")
    server.sql("UPDATE threads SET status = 'busy'")
    server.sql("UPDATE runs SET status = 'running'")
    server.start()
    for _, chat, run_id, log, said in stopped:
        await chat.join(run_id)
        assert (await chat.contents(), (await chat.run(run_id))["status"]) == (said, "interrupted")
        assert (contents(await chat.say()), log.read_text()) == ([*said, "Noted."], "ran\n")


async def test_an_outage_under_a_tool_is_not_the_tools_result(own_server, model):
    server = own_server(runs={"sweep_seconds": 0.2}).start()
    chat = await Chat.open(await server.client())
    run_id = await chat.start(model.script(Reply(calls=[("misbehave", {"how": "outage"})]), "Done."))

    async def ended():
        return (run := await chat.run(run_id))["status"] == "success" and run

    assert (await eventually(ended))["attempt"] == 2
    assert "outcome is unknown" in (await chat.contents())[2]


async def test_a_folder_that_cannot_be_removed_does_not_end_the_sweep(own_server, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (programs / "rm").write_text(
        f'#!/bin/sh\ncase "$2" in */a-stuck) exit 1;; esac\nexec {shutil.which("rm")} "$@"\n'
    )
    (programs / "rm").chmod(0o755)
    path = f"{programs}:{os.environ['PATH']}"
    server = own_server(runs={"sweep_seconds": 0.2}, environment={"PATH": path}).start()
    client = await server.client()
    for thread_id in ("a-stuck", "b-free"):
        await Chat(client, await new_thread(client, thread_id=thread_id)).upload(("a.txt", b"a"))
    server.sql(
        "UPDATE threads SET visibility = 'deleted'"
    )  # as a crash in the middle of a removal leaves them
    await eventually(lambda: server.sql("SELECT thread_id FROM threads") == [("a-stuck",)])
    assert "The files of thread a-stuck could not be removed" in server.log

    # Nor does it hold up a thread that expires.
    server.sql("UPDATE threads SET expires_at = created_at")
    await new_thread(client, thread_id="c-expires", ttl={"ttl": 0.001})
    await eventually(lambda: server.sql("SELECT thread_id FROM threads") == [("a-stuck",)])
