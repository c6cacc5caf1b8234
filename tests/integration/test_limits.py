"""A user's limits hold for runs that start later, and for runs that go on side by side."""

import asyncio
from itertools import pairwise

import pytest
from support.chat import Chat
from support.scripted_model import Reply, words
from support.server import eventually

pytestmark = pytest.mark.both_backends


@pytest.fixture
async def chats(server):
    async with await server.client(await server.new_token()) as client:
        yield [await Chat.open(client) for _ in range(8)]


async def runs_of(chats):
    return await chats[0].client.http.get("/runs", params={"limit": 100})


async def all_ended(chats):
    async def ended():
        return all(run["ended_at"] for run in await runs_of(chats))

    await eventually(ended)
    return await runs_of(chats)


async def test_delayed_runs_wait_for_the_limit_on_active_runs(server, chats, model):
    server.configure(limits={"active_runs": 1})
    await asyncio.gather(
        *(chat.start(model.script(Reply(words(3), gap=0.02)), after_seconds=1) for chat in chats)
    )
    runs = sorted(await all_ended(chats), key=lambda run: run["started_at"])
    assert [run["status"] for run in runs] == ["success"] * 8
    assert all(earlier["ended_at"] <= later["started_at"] for earlier, later in pairwise(runs))


async def test_a_run_that_waits_for_the_limit_can_be_cancelled(server, chats, model):
    server.configure(limits={"active_runs": 1})
    reply, waiting = Reply(words(3), pause_after=1), model.script()
    running = await chats[0].start(model.script(reply))
    run_id = await chats[1].start(waiting, after_seconds=1)

    async def is_due():
        return await chats[1].status() == "busy"

    await eventually(is_due)
    await chats[1].cancel(run_id)
    assert ((await chats[1].run(run_id))["status"], waiting.requests) == ("interrupted", [])
    assert (await chats[0].run(running))["status"] == "running"
    reply.resume.set()


async def test_runs_side_by_side_share_one_budget(server, chats, model):
    """The scripted model reports 10 tokens for a call. Before that, its input is estimated at far more."""
    server.configure(limits={"daily_tokens": 100})
    calls = [Reply(calls=[("add", {"a": number, "b": 1})]) for number in range(30)]
    await chats[0].client.runs.create_batch(
        [
            {"thread_id": chat.id, "assistant_id": "lead_agent", "input": model.script(*calls).input}
            for chat in chats
        ]
    )
    runs = await all_ended(chats)
    assert {run["error"]["name"] for run in runs} == {"BudgetSpentError"}
    assert 0 < sum(run["total_tokens"] for run in runs) <= 100


@pytest.mark.slow
async def test_runs_that_wait_for_the_limit_hold_up_nobody_else(own_server, model):
    server = own_server(runs={"per_process": 3}, limits={"active_runs": 1}).start()
    busy, other = [await server.client(await server.new_token()) for _ in range(2)]
    chats, reply = [await Chat.open(busy) for _ in range(7)], Reply(words(3), pause_after=1)
    await chats[0].start(model.script(reply))
    for chat in chats[1:]:
        await chat.start(model.script(), after_seconds=1)

    async def all_are_due():
        return await busy.threads.count(status="busy") == len(chats)

    await eventually(all_are_due)
    assert (await (await Chat.open(other)).say(model.script("Served.")))["messages"][-1][
        "content"
    ] == "Served."
    reply.resume.set()
    assert {run["status"] for run in await all_ended(chats)} == {"success"}


async def test_an_estimate_does_not_stay_reserved_while_a_tool_runs(server, chats, model):
    server.configure(limits={"daily_tokens": 100})
    run_id = await chats[0].start(model.script(Reply(calls=[("nap", {"seconds": 60})])))
    await eventually(
        lambda: server.sql(f"SELECT reserved_tokens FROM runs WHERE run_id = '{run_id}'") == [(10,)]
    )
    assert (await chats[1].say(model.script("Room for me.")))["messages"][-1]["content"] == "Room for me."
    await chats[0].cancel(run_id)


async def test_suggestions_that_are_asked_for_together_keep_to_the_budget(server, chats, model):
    server.configure(limits={"daily_tokens": 15})
    body = {"messages": [{"role": "user", "content": model.script('["Why?"]').text}]}
    http, path = chats[0].client.http.client, f"/threads/{chats[0].id}/suggestions"
    responses = await asyncio.gather(*(http.post(path, json=body) for _ in range(8)))
    assert sorted(response.status_code for response in responses) == [200] * 2 + [429] * 6
