import asyncio

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError
from support.chat import AGENT, Chat, contents, sse
from support.scripted_model import Reply, words

pytestmark = pytest.mark.both_backends


async def test_create_get_and_patch(client):
    created = await client.threads.create(thread_id="my_thread-1", metadata={"a": 1, "b": 1})
    assert (created["status"], created["values"]) == ("idle", {})
    with pytest.raises(ConflictError, match="my_thread-1"):
        await client.threads.create(thread_id="my_thread-1")
    assert await client.threads.create(thread_id="my_thread-1", if_exists="do_nothing") == created
    assert (await client.threads.update("my_thread-1", metadata={"b": 2}))["metadata"] == {"a": 1, "b": 2}
    assert await client.threads.update("my_thread-1", metadata={"c": 3}, return_minimal=True) is None
    assert (await client.threads.get("my_thread-1"))["metadata"] == {"a": 1, "b": 2, "c": 3}


async def test_search(server, model):
    client = await server.client(await server.new_token())
    odd_key = 'it\'s "odd") OR 1=1 --'
    for name, metadata in {"s1": {"n": 1}, "s2": {"n": True}, "s3": {odd_key: {"deep": [1, 2]}}}.items():
        await client.threads.create(thread_id=name, metadata=metadata)
    await Chat(client, "s1").say(model.script("Hi."))

    async def ids(**filters):
        return [thread["thread_id"] for thread in await client.threads.search(**filters)]

    assert await ids() == ["s1", "s3", "s2"]
    assert await ids(sort_by="created_at", sort_order="asc", limit=1, offset=1) == ["s2"]
    assert await ids(metadata={"n": 1}) == await ids(metadata={"graph_id": AGENT}) == ["s1"]
    assert await ids(metadata={odd_key: {"deep": [2]}}) == await ids(ids=["s3"]) == ["s3"]
    assert await ids(status="busy") == []
    assert contents((await client.threads.search(limit=1))[0]["values"])[-1] == "Hi."
    assert await client.threads.search(limit=1, select=["status"]) == [{"status": "idle"}]


async def test_delete_stops_the_run_and_removes_everything(server, chat, client, model):
    await chat.say(model.script())
    run_id = await chat.start(model.script(Reply(words(9), pause_after=3)))
    await chat.start(model.script(), multitask_strategy="enqueue")
    await chat.follow(run_id, until="w2")
    ((owner,),) = server.sql(f"SELECT owner_id FROM threads WHERE thread_id = '{chat.id}'")
    folder = server.home / "users" / owner / "threads" / chat.id
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "note.txt").write_text("x")

    await client.threads.delete(chat.id)

    assert not folder.exists()
    for file, tables in {
        "sika.db": ["threads", "runs", "messages"],
        "checkpoints.db": [
            "checkpoints",
            *(["checkpoint_writes", "checkpoint_blobs"] if server.backend else ["writes"]),
        ],
    }.items():
        for table in tables:
            assert server.sql(f"SELECT * FROM {table} WHERE thread_id = '{chat.id}'", file) == []
    with pytest.raises(NotFoundError):
        await chat.run(run_id)
    await client.threads.create(thread_id=chat.id)
    assert await chat.contents() == []


async def test_history_and_state_at_a_checkpoint(chat, client, model):
    await chat.say(model.script("One."))
    after_one = await chat.state()
    await chat.say(model.script("Two."))

    history = await client.threads.get_history(chat.id, limit=100)
    assert history[0] == await chat.state()
    assert [state["parent_checkpoint"] for state in history] == [
        *(s["checkpoint"] for s in history[1:]),
        None,
    ]
    address = after_one["checkpoint"]
    for before in (address, address["checkpoint_id"], {"configurable": address}):
        assert await client.threads.get_history(chat.id, before=before) == history[4:]
    assert len(await client.threads.get_history(chat.id, metadata={"source": "input"})) == 2
    assert await client.threads.get_state(chat.id, checkpoint=address) == after_one
    assert await client.threads.get_state(chat.id, checkpoint_id=address["checkpoint_id"]) == after_one
    with pytest.raises(NotFoundError, match="Checkpoint"):
        await client.threads.get_state(chat.id, checkpoint_id="missing")


async def test_update_state(chat, client, http, model):
    await client.threads.update_state(
        chat.id, {"messages": [{"role": "user", "content": "Seed.", "id": "m1"}]}
    )
    await chat.say(model.script("One."))
    await client.threads.update_state(
        chat.id, {"messages": [{"role": "user", "content": "Edited.", "id": "m1"}]}
    )
    assert (await chat.contents())[::2] == ["Edited.", "One."]
    rows = (await http.get(f"/threads/{chat.id}/messages")).json()
    assert [row["content"]["content"] for row in rows] == await chat.contents()
    assert rows[0]["run_id"] is None is not rows[2]["run_id"]

    await chat.start(model.script(Reply(pause_after=0)))
    with pytest.raises(ConflictError):
        await client.threads.update_state(chat.id, {"messages": ["Too early."]})
    await client.threads.delete(chat.id)


async def test_a_run_can_fork_from_a_checkpoint(chat, http, model):
    await chat.say(model.script("One."))
    fork = (await chat.state())["checkpoint"]
    await chat.say(model.script("Two."))
    assert contents(await chat.say(model.script("Other."), checkpoint=fork))[1::2] == ["One.", "Other."]
    rows = (await http.get(f"/threads/{chat.id}/messages")).json()
    assert [row["content"]["content"] for row in rows] == await chat.contents()


async def test_messages_are_paged_by_thread_and_by_run(chat, http, model):
    runs = [await chat.start(model.script(f"Reply {n}."), multitask_strategy="enqueue") for n in range(4)]
    await chat.join(runs[-1])

    seqs, cursor = [], {}
    while cursor is not None:
        page = (await http.get(f"/threads/{chat.id}/messages/page", params={"limit": 3, **cursor})).json()
        seqs.append([row["seq"] for row in page["data"]])
        cursor = {"before_seq": page["next_before_seq"]} if page["has_more"] else None
    assert seqs == [[6, 7, 8], [3, 4, 5], [1, 2]]
    rows = (await http.get(f"/threads/{chat.id}/messages", params={"after_seq": 1, "limit": 2})).json()
    assert [(row["event_type"], row["run_id"]) for row in rows] == [
        ("llm.ai.response", runs[0]),
        ("llm.human.input", runs[1]),
    ]
    for path in (f"/threads/{chat.id}/runs/{runs[2]}/messages", f"/runs/{runs[2]}/messages"):
        page = (await http.get(path)).json()
        assert ([row["seq"] for row in page["data"]], page["has_more"]) == ([5, 6], False)


async def test_the_messages_of_a_live_run_are_listed(chat, http, model):
    await chat.say(model.script("One."))
    script = model.script(Reply(words(3), pause_after=1))
    run_id = await chat.start(script, durability="sync")
    await chat.follow(run_id, until="w0")
    rows = (await http.get(f"/threads/{chat.id}/messages", params={"limit": 2})).json()
    assert [(row["seq"], row["content"]["content"]) for row in rows] == [(2, "One."), (3, script.text)]
    assert rows[1]["run_id"] == run_id
    await chat.cancel(run_id)


async def test_list_and_delete_runs(chat, client, model):
    done = await chat.start(model.script(), metadata={"label": "first"})
    await chat.join(done)
    live = await chat.start(model.script(Reply(pause_after=0)))
    assert [run["run_id"] for run in await client.runs.list(chat.id)] == [live, done]
    assert await client.runs.list(chat.id, status="success", select=["metadata"]) == [
        {"metadata": {"label": "first"}}
    ]
    with pytest.raises(ConflictError):
        await client.runs.delete(chat.id, live)
    await chat.cancel(live)
    await client.runs.delete(chat.id, done)
    assert [run["run_id"] for run in await client.runs.list(chat.id)] == [live]


async def test_update_state_at_an_earlier_checkpoint_branches(chat, client, model):
    await chat.say(model.script("One."))
    fork = (await chat.state())["checkpoint"]
    await chat.say(model.script("Two."))
    await client.threads.update_state(chat.id, {"messages": ["Instead."]}, checkpoint=fork)
    assert (await chat.contents())[1:] == ["One.", "Instead."]


async def test_the_messages_of_a_live_fork_are_those_of_its_branch(chat, http, model):
    await chat.say(model.script("One."))
    fork = (await chat.state())["checkpoint"]
    await chat.say(model.script("Two."))
    script = model.script(Reply(words(3), pause_after=1))
    run_id = await chat.start(script, checkpoint=fork, durability="sync")
    await chat.follow(run_id, until="w0")
    rows = (await http.get(f"/threads/{chat.id}/messages")).json()
    assert [row["content"]["content"] for row in rows][1:] == ["One.", script.text]
    await chat.cancel(run_id)


async def test_a_user_hears_of_changes_to_their_own_threads_alone(server, chat):
    other = await server.http(await server.new_token())
    async with (
        chat.client.http.client.stream("GET", "/changes") as own,
        other.stream("GET", "/changes") as others,
    ):
        heard, overheard = sse(own), sse(others)
        assert [(await anext(events)).event for events in (heard, overheard)] == ["changed"] * 2
        leaked = asyncio.ensure_future(anext(overheard))
        for change in (
            lambda: chat.client.threads.update(chat.id, metadata={"a": 1}),
            lambda: chat.client.threads.delete(chat.id),
        ):
            await change()
            assert (await anext(heard)).event == "changed"
        assert leaked.cancel()
