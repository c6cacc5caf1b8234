"""Many things at once, none of which may hold up the others."""

import asyncio

import pytest
from support.chat import Chat, contents
from support.scripted_model import Reply, words
from support.server import eventually


@pytest.mark.slow
async def test_thirty_busy_threads_beside_listing_and_renaming(client, model):
    chats = [await Chat.open(client) for _ in range(30)]
    steps = [Reply(calls=[("add", {"a": step, "b": 1})]) for step in range(10)]
    working = asyncio.gather(*(chat.say(model.script(*steps, "Done.")) for chat in chats))
    renames = 0
    while not working.done():
        renames += 1
        await client.threads.search(select=["thread_id"])
        await client.threads.update(chats[renames % 30].id, metadata={"name": renames}, return_minimal=True)
    assert {tuple(contents(values)[-2:]) for values in await working} == {("10", "Done.")}
    assert (await client.threads.get(chats[renames % 30].id))["metadata"]["name"] == renames


async def test_fifty_hanging_streams_hold_no_connection_and_stall_nobody(client, http, model):
    hanging = Reply(words(5), pause_after=1)
    script = model.script(hanging)
    streams = asyncio.gather(*[(await Chat.open(client)).stream(script) for _ in range(50)])
    await eventually(lambda: len(script.requests) == 50)

    assert len(await client.threads.search(status="busy", limit=100)) >= 50
    assert (await http.get(http.base_url.join("/health"))).json() == {"status": "healthy"}
    assert contents(await (await Chat.open(client)).say(model.script("Free.")))[-1] == "Free."
    hanging.resume.set()
    assert {events[-1].data["status"] for events in await streams} == {"success"}


async def test_many_blocking_tools_hold_up_no_request(chat, http, model, tmp_path):
    log, gate = tmp_path / "block.log", tmp_path / "gate"
    run_id = await chat.start(
        model.script(Reply(calls=[("block", {"log": str(log), "gate": str(gate)})] * 20), "Done.")
    )
    try:
        await eventually(lambda: log.exists() and log.read_text().count("ran") >= 20)
        assert (await http.get("/models")).is_success
        assert log.read_text().count("ran") == 20
    finally:
        gate.touch()
    await chat.join(run_id)
