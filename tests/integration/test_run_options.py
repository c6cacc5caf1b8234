"""What a run may ask for, on graphs that are not ours."""

import json

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError
from support.chat import contents, new_thread, trail
from support.scripted_model import Reply, words
from support.server import eventually

pytestmark = pytest.mark.both_backends


@pytest.fixture
async def thread_id(sdk):
    return await new_thread(sdk)


async def parts_of(sdk, graph, thread_id=None, **options):
    return [part async for part in sdk.runs.stream(thread_id, graph, **{"input": trail(), **options})]


@pytest.mark.parametrize("breakpoint_", [{"interrupt_before": ["second"]}, {"interrupt_after": "*"}])
async def test_a_breakpoint_pauses_and_a_run_with_no_input_goes_on(sdk, thread_id, breakpoint_):
    assert (await sdk.runs.wait(thread_id, "steps", input=trail(), **breakpoint_))["trail"] == ["first"]
    assert (await sdk.threads.get(thread_id))["status"] == "interrupted"
    assert await sdk.runs.wait(thread_id, "steps") == trail("first", "second")
    assert (await sdk.threads.get(thread_id))["status"] == "idle"


async def test_a_command_updates_and_jumps(sdk, thread_id):
    await sdk.runs.wait(thread_id, "steps", input=trail())
    command = {"update": trail("put"), "goto": "second"}
    assert await sdk.runs.wait(thread_id, "steps", command=command) == trail(
        "first", "second", "put", "second"
    )
    with pytest.raises(UnprocessableEntityError, match="no node 'third'"):
        await sdk.runs.create(thread_id, "steps", command={"goto": "third"})


async def test_a_pause_inside_a_subgraph_is_read_edited_and_answered(sdk, thread_id):
    (asked,) = (await sdk.runs.wait(thread_id, "nesting", input={"result": []}))["__interrupt__"]
    (task,) = (await sdk.threads.get_state(thread_id, subgraphs=True))["tasks"]
    assert (task["state"]["values"], task["interrupts"]) == (trail("inside"), [asked])
    assert [*(await sdk.threads.get(thread_id))["interrupts"].values()] == [[asked]]
    inner = task["state"]["checkpoint"]
    history = await sdk.threads.get_history(thread_id, checkpoint={"checkpoint_ns": inner["checkpoint_ns"]})
    assert history[0]["next"] == ["question"]
    await sdk.threads.update_state(thread_id, trail("edit"), checkpoint=inner)
    answered = await sdk.runs.wait(thread_id, "nesting", command={"resume": "this"})
    assert answered == {"result": ["inside", "edit", "answer: this"]}


@pytest.mark.parametrize(("durability", "checkpoints"), [("sync", 4), ("async", 4), ("exit", 1)])
async def test_durability_decides_what_is_stored(sdk, thread_id, durability, checkpoints):
    await sdk.runs.wait(thread_id, "steps", input=trail(), durability=durability)
    history = await sdk.threads.get_history(thread_id)
    assert (len(history), history[0]["values"]) == (checkpoints, trail("first", "second"))


async def test_a_delayed_run_lets_others_go_first(sdk, thread_id):
    later = await sdk.runs.create(thread_id, "steps", input=trail("later"), after_seconds=1)
    never = await sdk.runs.create(await new_thread(sdk), "steps", input=trail(), after_seconds=3600)
    await sdk.runs.create(thread_id, "steps", input=trail("now"), multitask_strategy="enqueue")
    assert (await sdk.runs.join(thread_id, later["run_id"]))["trail"][::3] == ["now", "later"]
    await sdk.runs.cancel_many(status="pending")
    await sdk.runs.join(never["thread_id"], never["run_id"])
    assert (await sdk.runs.get(never["thread_id"], never["run_id"]))["status"] == "interrupted"


async def test_a_run_without_a_thread_leaves_one_only_if_asked(sdk):
    await sdk.runs.wait(None, "steps", input=trail())
    kept = await sdk.runs.create(None, "steps", input=trail(), on_completion="keep")
    (thread,) = await sdk.threads.search(metadata={"graph_id": "steps", "assistant_id": kept["assistant_id"]})
    assert (thread["thread_id"], await sdk.threads.count()) == (kept["thread_id"], 1)


async def test_a_batch_starts_whole_or_not_at_all(sdk, thread_id):
    good = {"assistant_id": "steps", "thread_id": thread_id, "input": trail()}
    with pytest.raises(NotFoundError):
        await sdk.runs.create_batch([good, {"assistant_id": "nobody"}])
    with pytest.raises(ConflictError):
        await sdk.runs.create_batch([good, good])
    assert (await sdk.runs.list(thread_id), (await sdk.threads.get(thread_id))["status"]) == ([], "idle")


async def test_a_failed_run_raises_in_wait_and_rollback_undoes_a_hosted_run(sdk, thread_id):
    with pytest.raises(Exception, match="ValueError: told to fail"):
        await sdk.runs.wait(None, "steps", input=trail("fail"))
    before = await sdk.runs.wait(thread_id, "steps", input=trail())
    run_id = (await sdk.runs.create(thread_id, "steps", input=trail("hang")))["run_id"]
    async for part in sdk.runs.join_stream(thread_id, run_id, stream_mode="custom"):
        if part.event == "custom":
            await sdk.runs.cancel_many(thread_id=thread_id, status="all", action="rollback")
    assert (await sdk.threads.get_state(thread_id))["values"] == before


async def test_the_messages_mode_accumulates(sdk, model):
    script = model.script(Reply(words(3), gap=0.02))
    parts = await parts_of(sdk, "agent", input=script.input, stream_mode="messages")
    told = [part for part in parts if part.event.startswith("messages")]
    assert [told[0].event, told[1].event] == ["messages/metadata", "messages/partial"]
    assert [*told[0].data] == [told[1].data[0]["id"]]
    assert told[-1].data[0]["content"] == "".join(words(3))


async def test_the_debugging_modes_carry_the_librarys_payloads(sdk, thread_id):
    modes = ["tasks", "checkpoints", "debug", "events", "updates"]
    parts = await parts_of(sdk, "steps", thread_id, stream_mode=modes)
    seen = {mode: [part.data for part in parts if part.event == mode] for mode in modes}
    assert [task["name"] for task in seen["tasks"]] == ["first", "first", "second", "second"]
    assert seen["updates"] == [{"first": trail("first")}, {"second": trail("second")}]
    assert ("on_chain_end", "second") in [(event["event"], event["name"]) for event in seen["events"]]
    head = (await sdk.threads.get_state(thread_id))["checkpoint_id"]
    assert seen["checkpoints"][-1]["checkpoint"]["checkpoint_id"] == head
    assert seen["debug"][-1]["payload"]["checkpoint"]["checkpoint_id"] == head
    assert "__pregel_checkpointer" not in json.dumps(seen)


async def test_subgraph_events_are_namespaced_and_sent_on_request(sdk):
    options = {"input": {"result": []}, "stream_mode": ["values", "lifecycle"]}
    names = [part.event for part in await parts_of(sdk, "nesting", **options)]
    assert not any(name.startswith("values|") for name in names)
    parts = await parts_of(sdk, "nesting", stream_subgraphs=True, **options)
    assert next(part.data for part in parts if part.event.startswith("values|outer:")) == trail("inside")
    lifecycle = [part.data["event"] for part in parts if part.event.startswith("lifecycle|outer:")]
    assert lifecycle == ["started", "interrupted"]


async def test_a_run_from_an_old_checkpoint_forks_the_lead_agents_transcript(sdk, thread_id, model):
    first, old, new = (model.script(answer) for answer in ("One.", "Old.", "New."))
    for script in (first, old):
        await sdk.runs.wait(thread_id, "lead_agent", input=script.input)
    # The two places that clients fork from: the end of the first turn, and the input of the second.
    history = await sdk.threads.get_history(thread_id, limit=100)
    for state in [state for state in history if len(contents(state["values"])) == 2]:
        await sdk.runs.wait(thread_id, "lead_agent", input=new.input, checkpoint=state["checkpoint"])
        stored = await sdk.threads.get_state(thread_id)
        assert contents(stored["values"]) == [first.text, "One.", new.text, "New."]
    original = await sdk.threads.get_state(thread_id, checkpoint=history[0]["checkpoint"])
    assert original["values"] == history[0]["values"]


async def test_pruning_and_copying_keep_the_lead_agents_transcript_files_and_pause(sdk, thread_id, model):
    await sdk.http.client.post(f"/threads/{thread_id}/uploads", files={"files": ("a.txt", b"A")})
    await sdk.runs.wait(thread_id, "lead_agent", input=model.script("One.").input)
    script = model.script(Reply(calls=[("ask", {"question": "Which?"})]), "Done.")
    paused = await sdk.runs.wait(thread_id, "lead_agent", input=script.input)
    await sdk.threads.prune([thread_id], strategy="keep_latest")
    assert len(await sdk.threads.get_history(thread_id)) == 1
    copy_id = (await sdk.threads.copy(thread_id))["thread_id"]
    for each in (thread_id, copy_id):
        await sdk.runs.wait(each, "lead_agent", command={"resume": each})
        stored = (await sdk.threads.get_state(each))["values"]
        assert contents(stored) == [*contents(paused), f"answer: {each}", "Done."]
        assert len((await sdk.http.get(f"/threads/{each}/uploads/list"))["files"]) == 1


async def test_threads_and_items_expire(sdk):
    await sdk.store.put_item(["notes"], "brief", {}, ttl=0.005)
    pruned = await new_thread(sdk)
    await sdk.runs.wait(pruned, "steps", input=trail())
    await sdk.threads.update(pruned, metadata={}, ttl={"ttl": 0.005, "strategy": "keep_latest"})
    await new_thread(sdk, ttl=0.005)

    async def have_expired():
        return (await sdk.threads.count(), len(await sdk.threads.get_history(pruned))) == (1, 1)

    await eventually(have_expired)
    assert (await sdk.threads.get(pruned))["values"] == trail("first", "second")
    assert await sdk.store.search_items([]) == {"items": []}


async def test_the_thread_stream_follows_runs_and_edits(sdk, thread_id):
    run_id = (await sdk.runs.create(thread_id, "steps", input=trail(), after_seconds=0.2))["run_id"]
    seen = []
    async for part in await sdk.threads.join_stream(thread_id, stream_mode=["run_modes", "state_update"]):
        seen.append(part)
        if part.event == "state_update" and "edit" in part.data["values"]["trail"]:
            break
        if part.event == "state_update":
            await sdk.threads.update_state(thread_id, trail("edit"))
    assert [part.data for part in seen if part.event == "metadata"][-1] == {
        "run_id": run_id,
        "status": "run_done",
    }
    assert [part.data for part in seen if part.event == "values"][-1] == trail("first", "second")


async def test_a_prune_that_meets_a_busy_thread_changes_none(sdk, thread_id):
    await sdk.runs.wait(thread_id, "steps", input=trail())
    busy = await sdk.runs.create(await new_thread(sdk), "steps", input=trail("hang"))
    with pytest.raises(ConflictError):
        await sdk.threads.prune([thread_id, busy["thread_id"]], strategy="keep_latest")
    assert len(await sdk.threads.get_history(thread_id)) == 4
    await sdk.runs.cancel_many(status="all")


async def test_an_assistant_cannot_take_a_graphs_name_as_its_id(sdk):
    with pytest.raises(UnprocessableEntityError, match="name of a graph"):
        await sdk.assistants.create("echo", assistant_id="steps")
