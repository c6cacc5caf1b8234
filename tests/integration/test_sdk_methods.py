"""Takes each client of the installed Python SDK on a tour, which must call all its public methods."""

import asyncio
import inspect
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from langgraph_sdk import get_client, get_sync_client
from langgraph_sdk.errors import ConflictError, NotFoundError
from support.chat import contents, new_thread, trail

pytestmark = pytest.mark.both_backends

# A method's name, such as "threads.copy", with the reason why Sika does not serve it.
UNSUPPORTED = {}
HELLO = {"messages": [{"role": "user", "content": "hi"}]}


def public_methods(part):
    return {name for name, _ in inspect.getmembers(type(part), inspect.isfunction) if name[0] != "_"}


class Watched:
    def __init__(self, part):
        self._part, self.called = part, set()

    def __getattr__(self, name):
        self.called.add(name)
        return getattr(self._part, name)


async def tour_assistants(sdk, assistants):
    made = await assistants.create("echo", context={"prefix": "one"}, name="Parrot", metadata={"kind": "a"})
    its_id = made["assistant_id"]
    assert await assistants.get(its_id) == made
    assert await assistants.create("steps", assistant_id=its_id, if_exists="do_nothing") == made
    with pytest.raises(ConflictError):
        await assistants.create("steps", assistant_id=its_id)

    updated = await assistants.update(its_id, context={"prefix": "two"}, metadata={"more": 1})
    assert (updated["version"], updated["metadata"]) == (2, {"kind": "a", "more": 1})
    assert contents(await sdk.runs.wait(None, its_id, input=HELLO))[-1] == "two: hi"
    assert [version["version"] for version in await assistants.get_versions(its_id)] == [2, 1]
    assert (await assistants.set_latest(its_id, 1))["context"] == {"prefix": "one"}
    thread_id = await new_thread(sdk)
    assert contents(await sdk.runs.wait(thread_id, its_id, input=HELLO))[-1] == "one: hi"

    assert await assistants.search(metadata={"kind": "a"}, select=["name"]) == [{"name": "Parrot"}]
    assert await assistants.count(name="parr") == 1
    page = await assistants.search(graph_id="echo", limit=1, sort_by="name", response_format="object")
    assert (len(page["assistants"]), page["next"]) == (1, "1")
    assert (await assistants.get("echo"))["description"] == "Says it back."

    drawn = await assistants.get_graph("steps")
    assert {"source": "first", "target": "second"} in drawn["edges"]
    assert "outer:question" in [n["id"] for n in (await assistants.get_graph("nesting", xray=True))["nodes"]]
    schemas = await assistants.get_schemas(its_id)
    assert "prefix" in schemas["context_schema"]["properties"]
    assert "messages" in schemas["state_schema"]["properties"]
    assert "messages" in (await assistants.get_schemas("lead_agent"))["input_schema"]["properties"]
    assert "trail" in (await assistants.get_subgraphs("nesting"))["outer"]["input_schema"]["properties"]
    assert [*await assistants.get_subgraphs("nesting", namespace="outer")] == ["outer"]

    await assistants.delete(its_id, delete_threads=True)
    for gone in (assistants.get(its_id), sdk.threads.get(thread_id)):
        with pytest.raises(NotFoundError):
            await gone


async def tour_threads(sdk, threads):
    seed = [{"updates": [{"values": trail("seed"), "as_node": "second"}]}]
    thread = await threads.create(metadata={"topic": "x"}, graph_id="steps", supersteps=seed)
    thread_id = thread["thread_id"]
    assert thread["values"] == trail("seed")
    assert await threads.update(thread_id, metadata={"more": 1}, ttl=60, return_minimal=True) is None
    read = await threads.get(thread_id, include=["ttl"])
    assert (read["metadata"]["more"], read["ttl"]["ttl_minutes"]) == (1, 60)

    await sdk.runs.wait(thread_id, "steps", input=trail())
    history = await threads.get_history(thread_id)
    assert [state["next"] for state in history] == [[], ["second"], ["first"], ["__start__"], []]
    assert await threads.get_history(thread_id, before=history[1]["checkpoint"], limit=1) == [history[2]]
    assert await threads.get_state(thread_id, checkpoint=history[1]["checkpoint"]) == history[1]
    assert await threads.get_state(thread_id, select=["values.trail"]) == {"values": history[0]["values"]}
    fork = await threads.update_state(thread_id, trail("edit"), checkpoint_id=history[1]["checkpoint_id"])
    forked = trail("seed", "first", "edit", "second")
    assert await sdk.runs.wait(thread_id, "steps", checkpoint=fork["checkpoint"]) == forked

    await threads.copy(thread_id)
    found = await threads.search(
        values=forked, sort_by="created_at", select=["thread_id"], extract={"last": "values.trail[-1]"}
    )
    assert found[1] == {"thread_id": thread_id, "extracted": {"last": "second"}}
    assert await threads.count(metadata={"topic": "x"}, status="idle") == 2
    assert await threads.prune([thread_id], strategy="keep_latest") == {"pruned_count": 1}
    assert [state["values"] for state in await threads.get_history(thread_id)] == [forked]
    assert len(await threads.get_history(found[0]["thread_id"])) > len(history)

    async for part in await threads.join_stream(thread_id, last_event_id="-", stream_mode="lifecycle"):
        if part.data.get("status") == "run_done":
            break
    with pytest.warns(DeprecationWarning, match="stream"):
        session = threads.stream(assistant_id="echo")
    async with session:
        await session.run.start(input=HELLO)
        assert contents(await session.output) == ["hi", "echo: hi"]

    await threads.delete(thread_id)
    assert await threads.count(metadata={"topic": "x"}) == 1


async def tour_runs(sdk, runs):
    thread_id, done = await new_thread(sdk), trail("first", "second")
    assert await runs.wait(thread_id, "steps", input=trail()) == done
    parts = [p async for p in runs.stream(None, "steps", input=trail(), stream_mode="custom", version="v2")]
    assert [part["data"] for part in parts if part["type"] == "custom"] == [{"at": "first"}]

    first, second = await runs.create_batch([{"assistant_id": "steps", "input": trail()}] * 2)
    assert await runs.join(first["thread_id"], first["run_id"]) == done
    joined = [p async for p in runs.join_stream(second["thread_id"], second["run_id"], stream_mode="values")]
    assert [part.data for part in joined if part.event == "values"][-1] == done

    options = {"input": trail("hang"), "multitask_strategy": "enqueue"}
    ids = [(await runs.create(thread_id, "steps", **options))["run_id"] for _ in range(3)]
    await runs.cancel(thread_id, ids[2], wait=True)
    await runs.cancel_many(thread_id=thread_id, run_ids=ids[:2])
    await asyncio.gather(*(runs.join(thread_id, run_id) for run_id in ids))
    assert (await runs.get(thread_id, ids[0]))["status"] == "interrupted"
    await runs.delete(thread_id, ids[1])
    listed = await runs.list(thread_id, status="interrupted", select=["run_id"])
    assert listed == [{"run_id": ids[2]}, {"run_id": ids[0]}]


async def tour_crons(sdk, crons):
    thread_id = await new_thread(sdk)
    end = datetime.now(UTC) + timedelta(days=800)
    alone = await crons.create("steps", schedule="0 9 * * *", input=trail(), timezone="Asia/Kolkata")
    assert datetime.fromisoformat(alone["next_run_date"]).astimezone(UTC).strftime("%H:%M") == "03:30"
    tied = await crons.create_for_thread(
        thread_id, "steps", schedule="0 0 1 1 *", input=trail(), metadata={"kind": "b"}, end_time=end
    )
    assert await crons.search(thread_id=thread_id, select=["cron_id"]) == [{"cron_id": tied["cron_id"]}]
    assert await crons.count(assistant_id="steps") == 2

    paused = await crons.update(tied["cron_id"], enabled=False, input=trail("new"))
    assert (paused["next_run_date"], paused["payload"]["input"]) == (None, trail("new"))
    assert (paused["metadata"], datetime.fromisoformat(paused["end_time"])) == ({"kind": "b"}, end)
    assert (await crons.update(tied["cron_id"], end_time=None))["end_time"] is None
    await crons.delete(alone["cron_id"])
    assert [cron["enabled"] for cron in await crons.search()] == [False]


async def tour_store(sdk, store):
    for rank, animal in enumerate(("cat", "dog", "fish")):
        await store.put_item(["pets", animal], "note", {"text": f"a {animal}", "rank": rank})
    assert (await store.get_item(["pets", "dog"], "note"))["value"] == {"text": "a dog", "rank": 1}
    nearest = (await store.search_items(["pets"], query="my dog", limit=2))["items"]
    assert nearest[0]["namespace"] == ["pets", "dog"]
    assert nearest[0]["score"] > 0.9 > nearest[1]["score"]
    assert len((await store.search_items(["pets"], filter={"rank": {"$gte": 1}}))["items"]) == 2
    assert await store.list_namespaces(max_depth=1) == {"namespaces": [["pets"]]}
    await store.delete_item(["pets", "dog"], "note")
    assert await store.list_namespaces(suffix=["dog"]) == {"namespaces": []}


PARTS = [name for name in vars(get_client(url="http://unused.invalid")) if name != "http"]


@pytest.mark.parametrize("name", PARTS)
async def test_each_public_method_is_exercised_or_listed_as_unsupported(sdk, name):
    part = getattr(sdk, name)
    await globals()[f"tour_{name}"](sdk, watched := Watched(part))
    assert {f"{name}.{method}" for method in public_methods(part) - watched.called} <= UNSUPPORTED.keys()


async def test_the_sync_client_has_no_other_methods_and_works(host, sdk):
    with get_sync_client(url=f"{host.url}/api/langgraph", api_key=await host.token()) as client:
        for name in PARTS:
            assert public_methods(getattr(client, name)) <= public_methods(getattr(sdk, name))
        parts = [*client.runs.stream(str(uuid.uuid4()), "echo", input=HELLO, if_not_exists="create")]
        assert contents(parts[-2].data) == ["hi", "echo: hi"]
