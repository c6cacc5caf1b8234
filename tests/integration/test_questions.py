"""Only a person who has seen a question answers it."""

import pytest
from support.chat import contents, new_thread, trail
from support.scripted_model import Reply, text_of
from support.server import eventually

pytestmark = pytest.mark.both_backends

ASK = ("ask_clarification", {"question": "Delete all files?"})
ADD = ("add", {"a": 1, "b": 2})
APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}
EVERY_SECOND = "* * * * * *"


@pytest.fixture(params=["question", "approval"])
def pause(request, server):
    """The call that pauses a run, and the command that then answers it."""
    server.configure(middleware={"approval": {"tools": ["add"]}})
    return (ASK, {"resume": "No."}) if request.param == "question" else (ADD, APPROVE)


async def skipped_tick(client, cron):
    async def reason():
        return (await client.http.get(f"/runs/crons/{cron['cron_id']}"))["last_error"]

    try:
        return await eventually(reason)
    finally:
        await client.crons.delete(cron["cron_id"])


async def assert_still_waits_and_goes_on(chat, script, command):
    thread = await chat.client.threads.get(chat.id)
    assert (thread["status"], len(thread["interrupts"])) == ("interrupted", 1)
    assert contents(await chat.say(command=command))[-1] == "Done."
    assert "report" not in str([text_of(message) for message in script.requests[-1]["messages"][1:]])


async def test_a_tick_is_skipped_while_the_thread_waits(chat, model, pause):
    await chat.say(script := model.script(Reply(calls=[pause[0]]), "Done."))
    report = model.script(text="Make the daily report").input
    cron = await chat.client.crons.create_for_thread(
        chat.id, "lead_agent", schedule=EVERY_SECOND, input=report
    )
    assert "waiting for a person's answer" in await skipped_tick(chat.client, cron)
    await assert_still_waits_and_goes_on(chat, script, pause[1])


async def test_what_was_queued_before_the_question_is_skipped_with_a_reason(chat, model, pause):
    asking = Reply(["Let ", "me ", "see."], calls=[pause[0]], pause_after=1)
    await chat.start(script := model.script(asking, "Done."))
    report = model.script(text="Make the daily report")
    queued = await chat.start(report, multitask_strategy="enqueue")
    cron = await chat.client.crons.create_for_thread(
        chat.id, "lead_agent", schedule=EVERY_SECOND, input=report.input
    )

    async def has_ticked():
        return len(await chat.client.runs.list(chat.id)) > 2

    await eventually(has_ticked)
    await chat.client.crons.delete(cron["cron_id"])
    asking.resume.set()
    events = await chat.follow(queued)
    assert [event.data["code"] for event in events if event.event == "error"] == ["thread_paused"]

    async def is_settled():
        return await chat.status() != "busy"

    await eventually(is_settled)
    *skipped, _ = await chat.client.runs.list(chat.id)
    assert {(run["error"]["code"], str(run["kwargs"]["input"])) for run in skipped} == {
        ("thread_paused", str(report.input))
    }
    await assert_still_waits_and_goes_on(chat, script, pause[1])


async def test_a_message_that_stops_the_run_is_no_answer_to_a_question_that_nobody_saw(chat, model):
    run_id = await chat.start(model.script(Reply(calls=[("nap", {"seconds": 60}), ASK])))

    async def has_asked():
        return (await chat.state())["interrupts"]

    await eventually(has_asked)
    said = contents(await chat.say(model.script("Instead."), multitask_strategy="interrupt"))
    assert (said[-1], (await chat.run(run_id))["status"]) == ("Instead.", "interrupted")
    assert not any("The user answered" in text for text in said)


async def test_a_run_with_nobody_there_cannot_ask(chat, model):
    script = model.script(Reply(calls=[ASK]), "The report.")
    cron = await chat.client.crons.create_for_thread(
        chat.id, "lead_agent", schedule=EVERY_SECOND, input=script.input
    )
    await eventually(lambda: len(script.requests) > 1)
    await chat.client.crons.delete(cron["cron_id"])
    assert "ask_clarification" not in script.tools()
    assert "not available in this run" in script.requests[1]["messages"][-1]["content"]


async def test_a_tick_leaves_a_hosted_graphs_question_alone(sdk):
    await sdk.runs.wait(thread_id := await new_thread(sdk), "asking", input=trail())
    cron = await sdk.crons.create_for_thread(thread_id, "asking", schedule=EVERY_SECOND, input=trail("tick"))
    assert "waiting" in await skipped_tick(sdk, cron)
    assert await sdk.runs.wait(thread_id, "asking", command={"resume": "A"}) == trail("answer: A")


@pytest.mark.parametrize(("graph", "key"), [("asking", "trail"), ("nesting", "result")])
async def test_an_old_question_takes_a_new_answer(sdk, graph, key):
    await sdk.runs.wait(thread_id := await new_thread(sdk), graph, input={key: []})
    paused = await sdk.threads.get_state(thread_id)
    first = await sdk.runs.wait(thread_id, graph, command={"resume": "A"})
    answered = await sdk.threads.get_state(thread_id)
    for answer, resume in (("B", "B"), ("C", {paused["interrupts"][0]["id"]: "C"})):
        values = await sdk.runs.wait(
            thread_id, graph, command={"resume": resume}, checkpoint_id=paused["checkpoint_id"]
        )
        assert values[key] == [*first[key][:-1], f"answer: {answer}"]
    assert (await sdk.threads.get_state(thread_id, checkpoint_id=answered["checkpoint_id"]))[
        "values"
    ] == first


async def test_the_agents_old_question_takes_a_new_answer(chat, model):
    await chat.say(model.script(Reply(calls=[ASK]), "Done."))
    paused = await chat.state()
    first = contents(await chat.say(command={"resume": "Yes."}))
    answered = await chat.state()
    second = contents(await chat.say(command={"resume": "No."}, checkpoint_id=paused["checkpoint_id"]))
    assert (first[2:], second[2:]) == (
        ["The user answered: Yes.", "Done."],
        ["The user answered: No.", "Done."],
    )
    assert await chat.contents() == second
    old = await chat.client.threads.get_state(chat.id, checkpoint_id=answered["checkpoint_id"])
    assert contents(old["values"]) == first


async def test_a_sub_agents_old_approval_takes_a_new_decision(server, chat, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    inner = model.script(Reply(calls=[ADD]), lambda body: f"It said: {body['messages'][-1]['content']}")
    await chat.say(model.script(Reply(calls=[("task", {"prompt": inner.text})]), "Done."))
    paused = await chat.state()
    assert contents(await chat.say(command=APPROVE))[-2] == "It said: 3"
    reject = {"resume": {"decisions": [{"type": "reject"}]}}
    assert "rejected" in contents(await chat.say(command=reject, checkpoint_id=paused["checkpoint_id"]))[-2]


async def test_an_answer_that_was_queued_before_its_question_is_skipped(chat, model, pause):
    asking = Reply(["Let ", "me ", "see."], calls=[pause[0]], pause_after=1)
    await chat.start(script := model.script(asking, "Done."))
    early = await chat.start(command=pause[1], multitask_strategy="enqueue")
    asking.resume.set()
    await chat.follow(early)
    assert ((await chat.run(early))["error"]["code"], len(script.requests)) == ("thread_paused", 1)
    await assert_still_waits_and_goes_on(chat, script, pause[1])


async def test_a_tick_does_not_pass_a_breakpoint(sdk):
    await sdk.runs.wait(
        thread_id := await new_thread(sdk), "steps", input=trail(), interrupt_before=["second"]
    )
    assert "waiting" in await skipped_tick(
        sdk, await sdk.crons.create_for_thread(thread_id, "steps", schedule=EVERY_SECOND)
    )
    assert (await sdk.threads.get_state(thread_id))["next"] == ["second"]
