"""A long thread, or a run of many steps, is stored and held once, and still read whole."""

import asyncio
import io
import json
import random
import zipfile

import pytest
from support.chat import AGENT, Chat, contents
from support.scripted_model import Reply

from sika.agent.state import ThreadState
from sika.compat.langgraph import messages_reducer
from sika.config.settings import DatabaseSettings
from sika.storage.checkpoints.replay import ReplayCache
from sika.storage.database import Database

pytestmark = pytest.mark.both_backends

CHANNEL = ThreadState.__annotations__["messages"].__args__[0].__metadata__[0]


def adding(model, steps):
    return model.script(*(Reply(calls=[("add", {"a": step, "b": 1})]) for step in range(steps)), "Done.")


def pages(count, size=7500):
    texts = (random.Random(number).randbytes(size // 2).hex() for number in range(count))
    return [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]


async def test_no_checkpoint_repeats_the_transcript(server, chat, model):
    await chat.say(adding(model, 55))
    rows = server.sql(f"SELECT metadata FROM checkpoints WHERE thread_id = '{chat.id}'", "checkpoints.db")
    # LangGraph leaves the counter out where it has taken a snapshot.
    assert ["counters_since_delta_snapshot" in str(row) for row in rows] == [True] * 113


def with_results(script, results):
    call = {"role": "assistant", "content": "", "tool_calls": [{"name": "add", "args": {}, "id": "call"}]}
    steps = [
        each for text in results for each in (call, {"role": "tool", "tool_call_id": "call", "content": text})
    ]
    return {"messages": [{"role": "user", "content": "Read."}, *steps, *script.input["messages"]]}


async def paged(chat):
    return [row["content"] for row in await chat.client.http.get(f"/threads/{chat.id}/messages?limit=200")]


async def test_a_long_result_is_stored_once_and_read_whole(server, chat, model):
    threads, results = chat.client.threads, [page["content"] for page in pages(3)]
    await chat.client.runs.wait(chat.id, AGENT, input=with_results(model.script(), results))
    whole = await chat.messages()
    assert [message["content"] for message in whole if message["type"] == "tool"] == results
    sizes = server.sql(f"SELECT length(content) FROM messages WHERE thread_id = '{chat.id}'")
    assert max(sizes)[0] < 1000
    assert await paged(chat) == whole

    run_id = await chat.start(model.script(Reply(["Un", "done"], pause_after=1)))
    await chat.follow(run_id, until="Un")
    assert (await paged(chat))[: len(whole)] == whole
    await chat.cancel(run_id, "rollback")
    copy = Chat(chat.client, (await threads.copy(chat.id))["thread_id"])
    await threads.prune([copy.id], strategy="keep_latest")
    assert await paged(chat) == await paged(copy) == whole

    http = await server.http(chat.client.http.client.headers["authorization"].removeprefix("Bearer "))
    archive = zipfile.ZipFile(io.BytesIO((await http.get("/v1/auth/me/export")).content))
    assert json.loads(archive.read(f"chats/{chat.id}/chat.json"))["messages"] == whole


async def test_a_long_result_outlasts_a_fork_that_a_crash_cut_short(server, chat, model):
    await chat.say(model.script())
    start = (await chat.client.threads.get_state(chat.id))["checkpoint_id"]
    await chat.client.runs.wait(chat.id, AGENT, input=with_results(model.script(), ["x" * 3000]))
    whole, other = (
        await chat.messages(),
        Chat(chat.client, (await chat.client.threads.copy(chat.id))["thread_id"]),
    )
    # The index and the note of its checkpoint are from before the fork, which is what such a crash leaves.
    await chat.say(model.script(), checkpoint_id=start)
    server.sql(f"DELETE FROM messages WHERE thread_id = '{chat.id}'")
    columns = "owner_id, seq, fingerprint, message_id, content, created_at"
    rows = f"SELECT '{chat.id}', {columns} FROM messages WHERE thread_id = '{other.id}'"
    server.sql(f"INSERT INTO messages (thread_id, {columns}) {rows}")
    indexed = f"(SELECT indexed_checkpoint_id FROM threads WHERE thread_id = '{other.id}')"
    server.sql(f"UPDATE threads SET indexed_checkpoint_id = {indexed} WHERE thread_id = '{chat.id}'")
    assert await paged(chat) == whole

    server.sql(f"DELETE FROM checkpoints WHERE thread_id = '{chat.id}'", "checkpoints.db")
    (result,) = [message for message in await paged(chat) if message["type"] == "tool"]
    assert "could not be read" in result["content"]


async def test_a_large_value_is_stored_once_for_as_long_as_it_is_needed(server, chat, model):
    threads = chat.client.threads
    todos, undone = ([{"content": page["content"], "status": "pending"}] for page in pages(2))

    def copies(thread_id):
        table = "checkpoint_blobs" if server.backend else "blobs"
        large = f"SELECT 1 FROM {table} WHERE thread_id = '{thread_id}' AND length(blob) > 3000"
        return len(server.sql(large, "checkpoints.db"))

    await chat.say(model.script())
    await threads.update_state(chat.id, {"todos": todos})
    await chat.say(adding(model, 3))
    assert copies(chat.id) == 1
    script = model.script(Reply(["Un", "done"], pause_after=1))
    run = await chat.client.runs.create(
        chat.id, AGENT, input=script.input | {"todos": undone}, stream_mode="messages-tuple"
    )
    await chat.follow(run["run_id"], until="Un")
    await chat.cancel(run["run_id"], "rollback")
    assert copies(chat.id) == 1

    copy = Chat(chat.client, (await threads.copy(chat.id))["thread_id"])
    await threads.delete(chat.id)
    assert (copies(chat.id), copies(copy.id)) == (0, 1)
    states = await threads.get_history(copy.id, limit=10)
    assert [state["values"]["todos"] for state in states] == [todos] * 10
    await threads.prune([copy.id], strategy="keep_latest")
    assert (await copy.say(model.script()))["todos"] == (await copy.values())["todos"] == todos


@pytest.mark.parametrize("seed", [1, 2])
async def test_what_is_kept_in_memory_is_what_the_saver_reads(server, chat, model, seed):
    """After turns, edits, forks and rollbacks, at every checkpoint, and in whatever order they are read."""
    chance, threads = random.Random(seed), chat.client.threads
    await chat.say(adding(model, 8))
    for _ in range(12):
        states = await threads.get_history(chat.id, limit=100)
        settled, messages = [state for state in states if not state["next"]], states[0]["values"]["messages"]
        match chance.choice(["turn", "turn", "fork", "edit", "rollback"]):
            case "turn":
                await chat.say(adding(model, 1))
            case "fork":
                await chat.say(model.script(), checkpoint_id=chance.choice(settled)["checkpoint_id"])
            case "edit":
                edit = {"type": "human", "id": messages[0]["id"], "content": str(chance.random())}
                await threads.update_state(chat.id, {"messages": [edit]})
            case "rollback":
                run_id = await chat.start(model.script(Reply(["Un", "done"], pause_after=1)))
                await chat.follow(run_id, until="Un")
                await chat.cancel(run_id, "rollback")
    states = {state["checkpoint_id"]: state for state in await threads.get_history(chat.id, limit=1000)}

    def folded(read, checkpoint_id):
        config = {"configurable": {"thread_id": chat.id, "checkpoint_ns": "", "checkpoint_id": checkpoint_id}}
        history = read(config=config, channels=["messages"])["messages"]
        start = CHANNEL.from_checkpoint(history.get("seed")).get()
        return [
            (each.id, each.content) for each in messages_reducer(start, [w[2] for w in history["writes"]])
        ]

    async with Database.open(server.home, DatabaseSettings(**server.backend.get("database", {}))) as database:
        tables = database.backend.checkpoint_tables()
        cache = ReplayCache(tables, 2**20)
        cache.shared_channel = lambda graph_id, name: CHANNEL
        for checkpoint_id in [*sorted(states), *chance.sample(sorted(states), len(states))]:
            expected = folded(tables.saver.get_delta_channel_history, checkpoint_id)
            assert folded(cache.history, checkpoint_id) == expected
        tables.close()
    assert await paged(chat) == await chat.messages()


async def test_values_of_many_steps_fit_in_little_memory_and_come_whole(own_server, model):
    """Each of its 23 events has 150 kB. A reader who pauses gets no heartbeat in the middle of one."""
    server = own_server(stream_bridge={"max_bytes": 500_000}, server={"heartbeat_seconds": 0.01}).start()
    chat, http, script = await Chat.open(await server.client()), await server.http(), adding(model, 10)
    given = {"messages": [*pages(20), *script.input["messages"]]}
    run = await chat.client.runs.create(chat.id, AGENT, input=given)
    final = await chat.join(run["run_id"])
    async with http.stream(
        "GET", f"/threads/{chat.id}/runs/{run['run_id']}/stream", headers={"Last-Event-ID": "-1"}
    ) as response:
        await asyncio.sleep(0.1)
        lines = [line async for line in response.aiter_lines()]
    assert "event: gap" not in lines
    states = [
        json.loads(lines[at + 1].removeprefix("data: "))
        for at, line in enumerate(lines)
        if line == "event: values"
    ]
    assert [contents(state) for state in states] == [contents(final)[:count] for count in range(21, 43)]
    assert states[-1] == final


async def test_a_long_history_comes_whole_and_in_order(chat, model):
    script = adding(model, 12)
    await chat.client.runs.wait(chat.id, AGENT, input={"messages": [*pages(20), *script.input["messages"]]})
    states = await chat.client.threads.get_history(chat.id, limit=1000)
    assert [state["metadata"]["step"] for state in states] == [*range(25, -2, -1)]
    assert [len(state["values"]["messages"]) for state in states] == [*range(46, 20, -1), 0]
    assert (
        await chat.client.threads.get_history(chat.id, limit=15, before=states[2]["checkpoint_id"])
        == states[3:18]
    )
