"""Cancelling, rolling back, timing out, and a second message during a run."""

import asyncio

import pytest
from langgraph_sdk.errors import ConflictError
from support.chat import contents, sse, streamed_text
from support.scripted_model import Reply, words
from support.server import eventually

pytestmark = pytest.mark.both_backends

SEEN = "".join(words(20))


async def start_and_pause(chat, model, **options):
    """A run that has streamed 20 of its 100 tokens."""
    reply = Reply(words(100), pause_after=20)
    script = model.script(reply)
    run_id = await chat.start(script, **options)
    await chat.follow(run_id, until=SEEN)
    return script, reply, run_id


async def test_of_fifty_simultaneous_runs_exactly_one_starts(chat, http, model):
    reply = Reply("Only one.", pause_after=0)
    script = model.script(reply)
    posts = [http.post(f"/threads/{chat.id}/runs", json={"input": script.input}) for _ in range(50)]
    responses = await asyncio.gather(*posts)
    assert sorted(response.status_code for response in responses) == [200] + [409] * 49
    reply.resume.set()
    (run,) = await chat.client.runs.list(chat.id)
    assert contents(await chat.join(run["run_id"])) == [script.text, "Only one."]
    assert len(script.requests) == 1


async def test_enqueued_runs_go_in_order_and_each_returns_its_own_result(chat, model):
    scripts = [model.script(Reply(f"Reply {n}.", gap=0.01)) for n in range(8)]
    results = await asyncio.gather(*(chat.say(script, multitask_strategy="enqueue") for script in scripts))
    assert [contents(values)[-2:] for values in results] == [
        [s.text, f"Reply {n}."] for n, s in enumerate(scripts)
    ]
    assert sorted(len(contents(values)) for values in results) == list(range(2, 18, 2))
    assert await chat.status() == "idle"


async def test_the_default_strategy_is_a_setting(server, chat, model):
    server.configure(runs={"multitask_strategy": "interrupt"})
    first, _, run_id = await start_and_pause(chat, model)
    second = model.script("Second.")
    assert contents(await chat.say(second)) == [first.text, SEEN, second.text, "Second."]
    assert (await chat.run(run_id))["status"] == "interrupted"


async def test_a_burst_under_interrupt_loses_no_message(chat, model):
    scripts = [model.script(Reply(pause_after=0)) for _ in range(10)]
    await asyncio.gather(*(chat.start(script, multitask_strategy="interrupt") for script in scripts))
    last = model.script("Last.")
    *earlier, question, answer = contents(await chat.say(last, multitask_strategy="interrupt"))
    assert (sorted(earlier), question, answer) == (
        sorted(script.text for script in scripts),
        last.text,
        "Last.",
    )


async def test_a_burst_under_rollback_leaves_only_the_last(chat, model):
    await asyncio.gather(
        *(chat.start(model.script(Reply(pause_after=0)), multitask_strategy="rollback") for _ in range(10))
    )
    last = model.script("Last.")
    assert contents(await chat.say(last, multitask_strategy="rollback")) == [last.text, "Last."]


@pytest.mark.parametrize("durability", ["async", "exit"])
async def test_interrupt_keeps_the_text_that_was_seen(chat, model, durability):
    script, _, run_id = await start_and_pause(chat, model, durability=durability)
    await chat.cancel(run_id)
    await chat.cancel(run_id)
    assert await chat.contents() == [script.text, SEEN]
    assert (await chat.messages())[1]["response_metadata"]["finish_reason"] == "stopped"
    run = await chat.run(run_id)
    assert (run["status"], run["stop_reason"], await chat.status()) == ("interrupted", "interrupt", "idle")


@pytest.mark.parametrize("name_the_head", [False, True])
async def test_a_finished_tool_of_a_stopped_batch_keeps_its_result(chat, model, name_the_head):
    run_id = await chat.start(
        model.script(Reply(calls=[("add", {"a": 1, "b": 2}), ("nap", {"seconds": 60})]))
    )

    async def added():
        return "3" in await chat.contents()

    await eventually(added)
    await chat.cancel(run_id)
    script = model.script()
    await chat.say(script, checkpoint=(await chat.state())["checkpoint"] if name_the_head else None)
    assert "3" in await chat.contents()
    result, cancelled = (message["content"] for message in script.requests[0]["messages"][3:5])
    assert (result, "cancelled" in cancelled) == ("3", True)


async def test_rollback_of_a_first_turn(chat, http, model):
    *_, run_id = await start_and_pause(chat, model)
    await chat.cancel(run_id, "rollback")
    run = await chat.run(run_id)
    assert (run["status"], run["stop_reason"], await chat.status()) == ("error", "rollback", "idle")
    assert await chat.client.threads.get_history(chat.id) == []
    assert (await http.get(f"/threads/{chat.id}/messages")).json() == []
    script = model.script("Fresh.")
    assert contents(await chat.say(script)) == [script.text, "Fresh."]


async def test_rollback_of_a_resumed_interrupt_brings_the_question_back(chat, model):
    answering = Reply(words(100), pause_after=20)
    await chat.say(
        model.script(Reply(calls=[("ask", {"question": "Which?"}), ("add", {"a": 1, "b": 1})]), answering)
    )
    before = await chat.state()
    run_id = await chat.start(command={"resume": "wrong"})
    await chat.follow(run_id, until=SEEN)
    await chat.cancel(run_id, "rollback")

    assert (await chat.state(), await chat.status()) == (before, "interrupted")
    answering.resume.set()
    assert contents(await chat.say(command={"resume": "right"}))[2:4] == ["answer: right", "2"]


async def test_rollback_keeps_a_breakpoint(chat, model):
    await chat.say(model.script(Reply(calls=[("nap", {"seconds": 60})])), interrupt_before=["tools"])
    before = await chat.state()
    await chat.cancel(await chat.start(), "rollback")
    assert (await chat.state(), await chat.status()) == (before, "interrupted")


async def test_a_queued_run_is_cancelled_at_once(chat, model):
    first, reply, live = await start_and_pause(chat, model)
    queued = await chat.start(model.script(), multitask_strategy="enqueue")
    following = asyncio.create_task(chat.follow(queued))
    await chat.cancel(queued)
    assert (await following)[-1].data["status"] == "interrupted"
    assert await chat.status() == "busy"
    reply.resume.set()
    assert contents(await chat.join(live)) == [first.text, "".join(words(100))]


async def test_a_finished_run_cannot_be_cancelled(chat, model):
    run_id = await chat.start(model.script("Done."))
    await chat.join(run_id)
    with pytest.raises(ConflictError, match="success"):
        await chat.cancel(run_id, "rollback", wait=False)
    assert (await chat.contents())[-1] == "Done."


@pytest.mark.slow
async def test_a_rollback_that_races_the_end_is_done_or_refused(client, chat, http, model):
    kept = 0
    for delay in range(30):
        run_id = await chat.start(model.script())
        await asyncio.sleep(delay / 1000)  # Each rollback comes a little later in its run.
        response = await http.post(f"/threads/{chat.id}/runs/{run_id}/cancel?action=rollback&wait=1")
        kept += {204: 0, 409: 2}[response.status_code]
        assert len(await chat.contents()) == kept


@pytest.mark.parametrize(
    ("action", "status", "left"), [("interrupt", "interrupted", 2), ("rollback", "rollback", 0)]
)
async def test_post_to_the_stream_cancels_and_drains(chat, http, model, action, status, left):
    *_, run_id = await start_and_pause(chat, model)
    async with http.stream("POST", f"/threads/{chat.id}/runs/{run_id}/stream?action={action}") as response:
        events = [event async for event in sse(response)]
    assert [event.event for event in events] == ["values", "end"]
    assert events[1].data["status"] == status
    assert len(contents(events[0].data)) == len(await chat.contents()) == left


@pytest.mark.parametrize(
    ("option", "status"), [({}, "success"), ({"on_disconnect": "cancel"}, "interrupted")]
)
async def test_a_run_outlives_its_connection_unless_told_not_to(chat, http, model, option, status):
    reply = Reply(words(100), pause_after=10)
    body = {"input": model.script(reply).input, "stream_mode": "messages-tuple", **option}
    events = []
    async with http.stream("POST", f"/threads/{chat.id}/runs/stream", json=body) as response:
        async for event in sse(response):
            events.append(event)
            if "w9" in streamed_text(events):
                break
    if status == "success":
        await asyncio.sleep(0.2)  # The hang-up must not stop it.
        reply.resume.set()
    values = await chat.join(events[0].data["run_id"])
    assert (await chat.run(events[0].data["run_id"]))["status"] == status
    assert contents(values)[-1] == "".join(words(100 if status == "success" else 10))


async def test_a_run_past_the_time_limit_ends_as_timeout(server, chat, model):
    server.configure(runs={"timeout_seconds": 1})
    script = model.script(Reply(words(100), pause_after=20))
    events = await chat.stream(script)
    assert "runs.timeout_seconds" in events[-2].data["message"]
    assert (await chat.run(events[0].data["run_id"]))["status"] == "timeout"
    assert await chat.contents() == [script.text, SEEN]


async def test_a_rollback_waits_for_a_tool_that_runs_in_a_thread(chat, model, tmp_path):
    log = tmp_path / "block.log"
    run_id = await chat.start(model.script(Reply(calls=[("block", {"seconds": 1, "log": str(log)})])))
    await eventually(log.exists)
    await chat.cancel(run_id, "rollback")
    assert log.read_text() == "ran\nran\n"


async def test_a_displaced_fork_keeps_its_message(chat, model):
    await chat.say(model.script("One."))
    fork = (await chat.state())["checkpoint"]
    await start_and_pause(chat, model)
    forked, last = model.script(), model.script("Last.")
    await chat.start(forked, checkpoint=fork, multitask_strategy="enqueue")
    assert contents(await chat.say(last, multitask_strategy="interrupt"))[1:] == [
        "One.",
        forked.text,
        last.text,
        "Last.",
    ]


async def test_a_stop_that_the_model_client_swallows_is_repeated(host, sdk):
    host.configure(models=[{"name": "deaf", "model": "deaf", "use": "support.deaf_model:DeafModel"}])
    for graph, given in (("lead_agent", {"messages": ["Hello"]}), ("steps", {"trail": ["deaf"]})):
        thread_id = (await sdk.threads.create())["thread_id"]
        async for part in sdk.runs.stream(thread_id, graph, input=given, stream_mode="messages-tuple"):
            if part.event == "metadata":
                run_id = part.data["run_id"]
            elif part.event == "messages":
                await sdk.runs.cancel(thread_id, run_id)
        assert part.data["status"] == "interrupted"


async def test_a_message_that_answers_a_question_is_kept_once_when_its_step_is_stopped(chat, model):
    calls = [("nap", {"seconds": 60}), ("ask_clarification", {"question": "Which?"})]
    asking = await chat.start(model.script(Reply(calls=calls), Reply(pause_after=0)))

    async def is_asked():
        return (await chat.state())["interrupts"]

    await eventually(is_asked)
    await chat.cancel(asking)
    answering = await chat.start(answer := model.script(Reply(pause_after=0)))

    async def is_answered():
        return answer.text in await chat.contents()

    await eventually(is_answered)
    await chat.cancel(answering)
    assert (await chat.contents()).count(answer.text) == 1


async def test_a_request_that_is_repeated_with_its_key_starts_one_run(chat, http, model):
    script, runs = model.script("Once."), f"/threads/{chat.id}/runs"

    async def post(key, given=script.input, path=runs):
        return await http.post(path, json={"input": given}, headers={"Idempotency-Key": key})

    responses = await asyncio.gather(*(post("a") for _ in range(10)))
    assert len({response.json()["run_id"] for response in responses}) == 1
    assert contents((await post("a", path=f"{runs}/wait")).json()) == [script.text, "Once."]
    refused = await post("a", model.script().input)
    assert (refused.status_code, refused.json()["code"], len(script.requests)) == (409, "key_reused", 1)
    assert len(contents((await post("b", path=f"{runs}/wait")).json())) == 4
